"""--preserve-fds and socket activation."""
import os

import pytest

from harness import command
from harness.descriptors import inheriting


@pytest.fixture
def files(tmp):
    """Three open files, which hold the words one, two and three."""
    fds = []
    for word in ("one", "two", "three"):
        (tmp / word).write_text(word + "\n")
        fds.append(os.open(tmp / word, os.O_RDONLY))
    yield fds
    for fd in fds:
        os.close(fd)


def activated(runtime, bundle, count, *flags, pid="$$", **options):
    """Runs the container as systemd would, with LISTEN_PID naming the runtime."""
    argv = runtime.argv("run", *flags, "--bundle", bundle.save(), bundle.id)
    script = f'LISTEN_PID={pid} LISTEN_FDS={count} exec "$@"'
    return command.run(["sh", "-c", script, "sh", *argv], **options)


SHOW = "probe descriptors 1024; cat <&3; cat <&4"


def test_run_passes_just_the_number_asked_for(runtime, bundle, files):
    result = runtime.run(bundle.shell(SHOW), "--preserve-fds", 2, **inheriting(*files))
    assert result.ok().split() == ["0", "1", "2", "3", "4", "one", "two"]


def test_descriptors_last_from_create_to_start(runtime, bundle, files):
    container = runtime.create(bundle.shell(SHOW), "--preserve-fds", 2, **inheriting(*files))
    container.start().ok()
    container.wait_until_stopped()
    assert container.output.split() == ["0", "1", "2", "3", "4", "one", "two"]


def test_exec_passes_them(runtime, bundle, files):
    result = runtime.launch(bundle).exec("sh", "-c", SHOW, flags=["--preserve-fds=2"], **inheriting(*files))
    assert result.ok().split() == ["0", "1", "2", "3", "4", "one", "two"]


def test_socket_activation(runtime, bundle, files):
    result = activated(runtime, bundle.shell(SHOW + "; echo $LISTEN_FDS $LISTEN_PID"), 2, **inheriting(*files))
    assert result.ok().split() == ["0", "1", "2", "3", "4", "one", "two", "2", "1"]


def test_preserved_descriptors_follow_activated_ones(runtime, bundle, files):
    result = activated(runtime, bundle.shell(SHOW), 1, "--preserve-fds", 1, **inheriting(*files))
    assert result.ok().split() == ["0", "1", "2", "3", "4", "one", "two"]


def test_activation_meant_for_another_process_is_ignored(runtime, bundle, files):
    result = activated(runtime, bundle.command("probe", "descriptors", 1024), 2, pid=1, **inheriting(*files))
    assert result.ok().split() == ["0", "1", "2"]


def test_descriptor_that_is_not_open(runtime, bundle, files):
    """Otherwise the runtime's own next descriptor would take its place."""
    runtime.run(bundle, "--preserve-fds", 2, **inheriting(files[0])).error("4")


@pytest.mark.parametrize("count", ["-1", "1x", ""])
def test_bad_count(runtime, bundle, count):
    runtime.run(bundle, "--preserve-fds", count).error("preserve-fds")


def test_activation_is_addressed_to_the_program_behind_an_init(agentrt, bundle, files):
    agentrt.flags = ["--profile", "browser"]
    result = activated(agentrt, bundle.shell("echo $$ $LISTEN_PID"), 2, **inheriting(*files))
    assert result.ok() == "2 2"


def test_activation_does_not_reach_an_exec(runtime, bundle, files):
    runtime.launcher = ["env", "LISTEN_FDS=2"]
    container = runtime.create(bundle, **inheriting(*files))
    runtime.launcher = []
    assert container.sh("echo [$LISTEN_FDS$LISTEN_PID]") == "[]"
