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


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """For tests that download an interpreter or real packages."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def online_user(tmp_path, shared_cache):
    """A user with the machine's own package index."""
    user = User(tmp_path)
    user.environ["LEAKBISECT_CACHE_DIR"] = str(shared_cache)
    return user
