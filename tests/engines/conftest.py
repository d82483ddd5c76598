import pytest

from harness.engine import agentrt_processes, install_build
from harness.wait import settles


@pytest.fixture(autouse=True)
def no_helper_outlives_its_container():
    """Set up before each lane's own fixture, and so torn down after that has removed the containers."""
    yield
    assert settles(lambda: not agentrt_processes()), f"outlived their containers: {agentrt_processes()}"


@pytest.fixture(scope="session")
def program():
    """The build, installed in the lane's own /usr/local."""
    return install_build()
