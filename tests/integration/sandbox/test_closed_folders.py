"""Without root, agentrt cannot look into a folder that an earlier run has closed to its owner."""
import pytest

from harness import command


@pytest.mark.parametrize("repository, close", [
    (".git", "chmod 0 .git"),
    (".git", "chmod 0 .git; seq 4100 | xargs touch"),
    (".git/modules/lib", "chmod 100 .git/modules; seq 4100 | xargs touch"),
    (".git/modules/lib", "chmod 0 .git/modules/lib; seq 4100 | xargs touch"),
    ("lib/.git", "chmod 100 lib"),
    ("lib/.git", "chmod 600 lib/.git"),
    ("lib/.git", "chmod 300 ."),
])
def test_what_is_protected_in_one_stays_so(sandbox, workspace, host_mount, repository, close):
    owner = workspace.stat().st_uid
    host_mount("-t", "tmpfs", "tmpfs", workspace)  # a disk takes long for so many files
    config = workspace / repository / "config"
    config.parent.mkdir(parents=True)
    config.write_text("as it was")
    command.run(["chown", "-R", f"{owner}:{owner}", workspace]).ok()
    sandbox.sh(close, "--workspace", workspace).ok()
    script = f"chmod 755 . .git .git/modules lib {repository}; echo changed >{repository}/config; echo ran"
    assert sandbox.sh(script, "--workspace", workspace).ok() == "ran"
    assert config.read_text() == "as it was"


def test_another_users_does_not_stop_the_work_beside_it(sandbox, workspace):
    (workspace / "lost+found").mkdir(mode=0o700)
    sandbox.sh("echo new >file", "--workspace", workspace).ok()
