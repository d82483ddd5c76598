"""The console socket, and a pty in the foreground."""
import termios

import pytest

from harness import lane
from harness.terminal import listen, receive_terminal, spawn_on_terminal


@pytest.fixture
def tty_bundle(bundle):
    return bundle.set("process.terminal", True)


@pytest.mark.parametrize("folder", ["short", "long" * 40], ids=["short", "over-108-bytes"])
def test_console_socket(runtime, tty_bundle, tmp, folder):
    path = tmp / folder / "console.sock"
    with listen(path) as listener:
        container = runtime.create(tty_bundle.shell("tty; read line; echo got $line"), "--console-socket", path)
        with receive_terminal(listener) as terminal:
            container.start().ok()
            terminal.expect("/dev/pts/0")
            terminal.type("words\n")
            terminal.expect("got words")
    assert container.output == ""


def test_terminal_is_sized_controlling_owned_and_the_console(runtime, tty_bundle, tmp):
    tty_bundle.set("process.consoleSize", {"height": 31, "width": 97}).set("process.user.uid", 2000)
    tty_bundle.shell("stty size </dev/tty; stat -Lc '%u %t:%T' /dev/pts/0 /dev/console; echo end; read line")
    with listen(tmp / "console") as listener:
        runtime.create(tty_bundle, "--console-socket", tmp / "console").start().ok()
        with receive_terminal(listener) as terminal:
            assert terminal.expect("end").splitlines() == ["31 97", "2000 88:0", "2000 88:0", "end"]


def test_exec_with_a_console_socket(runtime, bundle, tmp):
    container = runtime.launch(bundle)
    with listen(tmp / "console") as listener:
        container.exec_detached("sh", "-c", "tty; read line", flags=["--tty", "--console-socket", tmp / "console"])
        with receive_terminal(listener) as terminal:
            terminal.expect("/dev/pts/0")


def test_detached_terminal_needs_a_socket(runtime, tty_bundle):
    runtime.try_create(tty_bundle).error("console")


def test_socket_needs_a_terminal(runtime, bundle, tmp):
    with listen(tmp / "console"):
        runtime.try_create(bundle, "--console-socket", tmp / "console").error("console")


def test_absent_socket(runtime, tty_bundle, tmp):
    runtime.try_create(tty_bundle, "--console-socket", tmp / "absent").error("absent")


def test_no_terminal_unless_asked(runtime, bundle):
    assert runtime.run(bundle.command("tty")).out == "not a tty\n"


@pytest.fixture(params=["run", "exec"])
def foreground(request, runtime, bundle):
    """Starts a script on a terminal of 30 rows and 100 columns, through run or exec."""
    def start(script):
        if request.param == "run":
            args = ["run", "--bundle", bundle.set("process.terminal", True).shell(script).save(), bundle.id]
        else:
            args = ["exec", "-t", runtime.launch(bundle).id, "sh", "-c", script]
        return spawn_on_terminal(runtime, *args, rows=30, columns=100)
    return start


def test_foreground_input_output_and_exit_code(foreground):
    process, terminal = foreground("echo ready; read line; echo got $line; exit 5")
    with terminal:
        modes = termios.ICANON | termios.ECHO | termios.ISIG
        terminal.expect("ready")
        terminal.type("words\r")
        terminal.expect("got words")
        assert process.wait(lane.TIMEOUT) == 5
        assert termios.tcgetattr(terminal.fd)[3] & modes == modes, "the caller's terminal was left raw"


def test_foreground_resize(foreground):
    process, terminal = foreground(
        "stty size; until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done; echo resized")
    with terminal:
        assert terminal.expect("\n").strip() == "30 100"
        terminal.resize(40, 120)
        terminal.expect("resized")
        assert process.wait(lane.TIMEOUT) == 0


def test_foreground_control_c(foreground):
    process, terminal = foreground("trap 'exit 6' INT; echo ready; while :; do sleep 0.01; done")
    with terminal:
        terminal.expect("ready")
        terminal.type("\x03")
        assert process.wait(lane.TIMEOUT) == 6


def test_foreground_loses_no_output_at_the_end(foreground):
    process, terminal = foreground("seq 20000; echo end")
    with terminal:
        assert terminal.expect("end").split() == [*map(str, range(1, 20001)), "end"]
        assert process.wait(lane.TIMEOUT) == 0


def test_captured_output_has_plain_newlines(runtime, bundle):
    bundle.set("process.terminal", True).shell("test -t 1 && echo one && echo two")
    process = runtime.spawn("run", "--bundle", bundle.save(), bundle.id, text=False)
    assert (process.stdout.read(), process.wait()) == (b"one\ntwo\n", 0)
