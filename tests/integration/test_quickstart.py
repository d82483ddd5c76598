"""The container part of the README's first command."""
import pytest

from harness import command, lane


@pytest.mark.no_runtime("the script always runs the checkout's own build/agentrt")
def test_quickstart_shows_what_works_what_is_blocked_and_a_refusal():
    text = command.run([lane.TESTS.parent / "contrib/quickstart", "--demonstrate"]).ok()
    for phrase in ("uid=1000", "hello", "Read-only file system", "unshare denied", "seccomp.allowGroups",
                   "refused by policy [host-path]"):
        assert phrase in text
