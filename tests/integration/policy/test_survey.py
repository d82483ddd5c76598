"""What the survey cannot find out is never taken for harmless."""
import errno

import pytest


def covering(name, file):
    """A launcher under which this file stands in for one in the runtime's own folder in /proc."""
    return ["unshare", "--mount", "sh", "-c", f'mount --bind {file} /proc/$$/{name} && exec "$@"', "sh"]


def assert_stops(agentrt, bundle, *phrases):
    agentrt.try_create(bundle).error(*phrases)
    agentrt("explain", "--bundle", bundle.path).error(*phrases)


@pytest.fixture(params=["plain", "with a space", "volumes/named/_data"])
def alias_of_keys(request, host_mount, tmp):
    """A harmless name for a folder of credentials."""
    alias, keys = tmp / request.param, tmp / "home/.ssh"
    alias.mkdir(parents=True)
    keys.mkdir(parents=True)
    host_mount("--bind", keys, alias)
    return alias


def test_a_second_name_is_seen_through(agentrt, config_only, alias_of_keys):
    assert agentrt.refusals(config_only.bind(alias_of_keys, "/x", "ro")) == {"host-path"}


def test_a_garbled_mount_table(agentrt, bundle, shared, tmp):
    (tmp / "garbled").write_text("no mount\n")
    agentrt.launcher = covering("mountinfo", tmp / "garbled")
    assert_stops(agentrt, bundle.bind(shared, "/x"), "/proc/self/mountinfo", "no mount")


def test_a_mount_table_that_cannot_be_read(agentrt, bundle, shared):
    agentrt.launcher = covering("mountinfo", "/proc/$$/mem")  # nothing is mapped at its start
    assert_stops(agentrt, bundle.bind(shared, "/x"), "/proc/self/mountinfo", "input/output error")


@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_source_whose_mount_is_unknown(agentrt, bundle, alias_of_keys, failing, code):
    """On ENOSYS the C library makes up an answer, without the mount."""
    agentrt.launcher = failing("statx", code)
    assert_stops(agentrt, bundle.bind(alias_of_keys, "/x", "ro"), f"which mount {alias_of_keys} is on")


@pytest.mark.parametrize("has_bind", [False, True])
def test_a_file_system_that_does_not_answer(agentrt, bundle, shared, failing, has_bind):
    if has_bind:
        bundle.bind(shared, "/x")
    agentrt.launcher = failing("fstatfs", errno.EIO)
    assert_stops(agentrt, bundle, f"file system of {shared if has_bind else bundle.rootfs}", "input/output error")
