import os
import re
import subprocess

import pytest

from harness.policy import use_profile


@pytest.fixture
def workbench(agentrt, tmp):
    """The runtime under that profile. As with an engine, the host's users cannot reach the bundles."""
    tmp.chmod(0o700)
    return use_profile(agentrt, tmp, extends="workbench")


@pytest.fixture
def unmappable(tmp, host_mount):
    """A directory that no kernel can idmap. A writable bind of it gives a container the host's own ids."""
    (tmp / "ram").mkdir()
    host_mount("-t", "ramfs", "ram", tmp / "ram")
    return tmp / "ram"


@pytest.fixture
def mappable(tmp):
    """For a test that needs a container with a range."""
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", tmp], text=True).strip()
    if kind == "tmpfs" and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 3):
        pytest.skip("the bundles are on a tmpfs, which Linux cannot idmap before 6.3")


@pytest.fixture(params=["unused", "host"])
def ids(request, bundle):
    """Runs the test once with each way of mapping the bundle's ids."""
    if request.param == "host":
        bundle.bind(request.getfixturevalue("unmappable"), "/dev/ram")
    else:
        request.getfixturevalue("mappable")
    return request.param


@pytest.fixture
def workspace(tmp, bundle):
    """A directory of uid 1000's, bound at /work."""
    (tmp / "work").mkdir()
    os.chown(tmp / "work", 1000, 1000)
    bundle.bind(tmp / "work", "/work")
    return tmp / "work"
