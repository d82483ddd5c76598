"""These tests look only at what a user can see, since today's helpers and state files may differ from the release's."""
import pytest

from harness import lane
from integration.conftest import make_runtime, teardown  # noqa: F401

pytest.register_assert_rewrite("release.builds", "release.scenes")

from release.builds import Host, released_program  # noqa: E402


@pytest.fixture
def old(make_runtime):  # noqa: F811
    return make_runtime(released_program())


@pytest.fixture
def new(make_runtime):  # noqa: F811
    return make_runtime(lane.BUILD / "agentrt")


@pytest.fixture
def host(old, new, tmp, rootfs_template, hosts):
    upgraded = Host(old, new, tmp, rootfs_template, hosts)
    yield upgraded
    upgraded.close()
