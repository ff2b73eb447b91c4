import pytest
from hypothesis import HealthCheck, settings

from support.index import LocalIndex
from support.user import User

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def index():
    server = LocalIndex()
    yield server
    server.stop()


@pytest.fixture
def user(tmp_path, index):
    return User(tmp_path, index.url)
