import pytest

from lightpace.defs.transport.settings import TransportSettings
from lightpace.sim.rigs.transport.endpoint import ENDPOINT
from lightpace.sim.rtl.designs import cached_design


@pytest.fixture(scope="session")
def settings():
    return TransportSettings(connections=64)


@pytest.fixture(scope="session")
def design(settings):
    """The one build that all these tests share."""
    return cached_design(ENDPOINT, settings, hostile_ram=True)
