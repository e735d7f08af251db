"""A stored file reads as the release read it, though a flag may no longer be spelt that way."""

import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.fabric.settings import FabricSettings
from lightpace.defs.pacer.settings import PacerSettings
from lightpace.files.budget import read_description
from lightpace.files.config import load_config


@pytest.mark.parametrize(
    ("kind", "key", "text", "value"),
    [
        (FabricSettings, "buffer", "8Mb", 8_000_000),
        (FabricSettings, "buffer", "640 kb", 640_000),
        (FabricSettings, "buffer", "8Mib", 8 << 20),
        (PacerSettings, "burst", "1500b", 1500),
        (FabricSettings, "link_delay", "0.002Ms", 2e-6),
        (PacerSettings, "clock", "200mHz", 200e6),
    ],
)
def test_a_file_migrates_with_a_warning_and_an_option_is_refused(tmp_path, kind, key, text, value):
    (path := tmp_path / "old.toml").write_text(f'[{kind.TABLE}]\n{key} = "{text}"\n')
    with pytest.warns(UserWarning, match=f"old.toml: {kind.TABLE}.{key} = {text}"):
        assert getattr(load_config(path)[kind], key) == value
    with pytest.raises(InputError):
        load_config(None, [f"{kind.TABLE}.{key}={text}"])


@pytest.mark.filterwarnings("error")
def test_sound_spellings_stay(tmp_path):
    (path := tmp_path / "new.toml").write_text('[fabric]\nrate = "10Gb"\nbuffer = "8Mbit"\n')
    fabric = load_config(path)[FabricSettings]
    assert (fabric.rate, fabric.buffer) == (10e9, 1_000_000)


def test_a_budgets_powers_migrate(tmp_path):
    (path := tmp_path / "link.toml").write_text('launch = "1MW"\nsensitivity = "-9dBm"\n')
    with pytest.warns(UserWarning, match="launch = 1MW is read as 1mW"):
        assert read_description(path).optics["launch"] == 0
