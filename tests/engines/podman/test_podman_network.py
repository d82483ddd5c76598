import contextlib
import os

import pytest

from harness.hosts import ALLOWED, ALLOWING_POLICY, CLOSED, TRY_HOSTS
from harness.network import Pod
from harness.policy import write_policy


@pytest.mark.parametrize("policy, expected", [({}, CLOSED), (ALLOWING_POLICY, ALLOWED)], ids=["closed", "allowing"])
def test_allowed_and_denied(hosts, podman, tmp, policy, expected):
    os.chown(file := write_policy(tmp, policy), podman.options.get("user", 0), -1)
    container = podman.launch("exec sleep 1000", f"--runtime-flag=policy={file}",
                              f"--volume={hosts.resolv_conf}:/etc/resolv.conf")
    # The lane's user has no slirp4netns network, so the test gives the namespace an interface.
    with contextlib.closing(Pod(podman.inspect(container)["State"]["Pid"])) if podman.is_rootless \
            else contextlib.nullcontext():
        assert podman("exec", container, "sh", "-c", TRY_HOSTS).ok() == expected
