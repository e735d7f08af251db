import pytest

from tb.export.released import FOLDER, interface, recorded


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.iterdir()))
def test_released_ports_and_registers_are_unchanged(name):
    assert set(recorded(name)) <= set(interface(name))
