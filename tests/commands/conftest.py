import pytest

from support import programs


@pytest.fixture(scope="session")
def real_programs(shared_cache):
    return programs.installed_in(shared_cache.with_name("real-programs"))
