"""Refusals reach the user's screen with the rule's name."""
import pytest

from harness.terminal import listen


def assert_refused(result, rule):
    assert f"refused by policy [{rule}]" in result.err
    # 126 and 127 would blame the program.
    assert (result.code, result.out) == (125, "")


@pytest.mark.parametrize("form", ["direct", "linked", "renamed", "folder"])
def test_mock_docker_socket(docker, tmp, form):
    socket, other_name = tmp / "mock/docker.sock", tmp / "harmless"
    with listen(socket, by_full_path=True):
        if form == "linked":
            other_name.symlink_to(socket)
        elif form == "renamed":
            socket.rename(other_name)
        source = {"direct": socket, "folder": socket.parent}.get(form, other_name)
        assert_refused(docker.run("echo", "ran", flags=["-v", f"{source}:/mounted"]), "control-socket")


@pytest.mark.parametrize("flag, rule", [
    ("--privileged", "privileged"),
    ("--cap-add=SYS_ADMIN", "privileged"),
    ("--network=host", "host-namespace"),
    ("--pid=host", "host-namespace"),
    ("--ipc=host", "host-namespace"),
])
def test_flag(docker, flag, rule):
    assert_refused(docker.run("echo", "ran", flags=[flag]), rule)


def test_credential_folder(docker, tmp):
    (tmp / ".aws").mkdir()
    assert_refused(docker.run("echo", "ran", flags=["-v", f"{tmp}/.aws:/mounted:ro"]), "host-path")


def test_privileged_exec(docker):
    result = docker("exec", "--privileged", docker.launch(), "echo", "ran")
    assert result.code != 0 and "refused by policy [privileged]" in result.out + result.err
