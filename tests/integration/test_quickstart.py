"""The container part of the README's first command."""
from harness import command, lane


def test_quickstart_shows_what_works_what_is_blocked_and_a_refusal():
    text = command.run([lane.TESTS.parent / "contrib/quickstart", "--demonstrate"]).ok()
    for phrase in ("uid=1000", "hello", "Read-only file system", "unshare denied", "seccomp.allowGroups",
                   "refused by policy [host-path]"):
        assert phrase in text
