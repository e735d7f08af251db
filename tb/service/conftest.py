import pytest

from tb.service.rig import running


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def service(state):
    with running(state) as service:
        yield service


@pytest.fixture(autouse=True)
def no_token_from_outside(monkeypatch):
    monkeypatch.delenv("LIGHTPACE_TOKEN", raising=False)
