"""Fixtures and reporting for every pytest lane."""
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import broken, lane, rootfs, sanitizer  # noqa: E402
from harness.hosts import Hosts  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--one-case", action="store_true", help="run only the first case of each parametrised test")
    parser.addoption("--broken-runtime", action="store_true",
                     help="use a runtime that only fails, and fail each test that passes all the same")


def pytest_configure(config):
    if config.getoption("--broken-runtime"):
        if lane.ISOLATED:
            broken.keep_scratch_in_memory()
        broken.replace_build(config)
        config.option.tbstyle = "line"  # the failures are expected, and longer tracebacks are slow to make


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--one-case"):
        firsts = {}
        for item in items:
            firsts.setdefault(item.nodeid.partition("[")[0], item)
        items[:] = firsts.values()
    if lane.BROKEN:
        for item in items:
            broken.expect_failure(item)


def pytest_runtest_setup(item):
    if not lane.ISOLATED and not item.get_closest_marker("unprivileged"):
        pytest.skip("starts containers, which needs " + ("root" if os.geteuid() else "tests/run's isolation"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    """Turns a hang into a failure."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.setitimer(signal.ITIMER_REAL, (60 if item.get_closest_marker("slow") else 3) * lane.TIMEOUT)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


def pytest_sessionstart():
    if lane.SANITIZED and lane.ISOLATED:
        sanitizer.listen()


@pytest.fixture(autouse=True)
def no_sanitizer_reports():
    yield
    if lane.SANITIZED and lane.ISOLATED and (reports := sanitizer.take_reports()):
        pytest.fail(reports, pytrace=False)


_outcomes = {}


def pytest_runtest_logreport(report):
    """A test counts once, and as failed if its set-up or its leak check failed."""
    if report.failed:
        _outcomes[report.nodeid] = f"failed {report.nodeid}"
    elif hasattr(report, "wasxfail"):  # it failed with --broken-runtime, as it should
        _outcomes.setdefault(report.nodeid, f"passed {report.nodeid}")
    elif report.skipped:
        _outcomes[report.nodeid] = "skipped " + report.longrepr[2].removeprefix("Skipped: ")
    elif report.when == "call":
        _outcomes[report.nodeid] = f"passed {report.nodeid}"


def pytest_sessionfinish():
    if "TEST_RESULTS" in os.environ:
        with open(os.environ["TEST_RESULTS"], "a") as results:
            results.writelines(line + "\n" for line in _outcomes.values())


def _folder():
    # Not pytest's tmp_path: that is too long for sockets, and closed to the container's user.
    path = Path(tempfile.mkdtemp(prefix="t", dir=lane.SCRATCH))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def tmp():
    yield from _folder()


@pytest.fixture(scope="session")
def session_tmp():
    yield from _folder()


@pytest.fixture(scope="session")
def rootfs_template(session_tmp):
    root = rootfs.make_rootfs(session_tmp / "rootfs")
    rootfs.add_probe(root)
    return root


@pytest.fixture
def shared(tmp):
    """A folder that any user may write to, for binding into a container."""
    path = tmp / "shared"
    path.mkdir()
    path.chmod(0o777)
    return path


@pytest.fixture(scope="module")
def running_hosts(session_tmp):
    running = Hosts(Path(tempfile.mkdtemp(dir=session_tmp)))
    yield running
    running.close()


@pytest.fixture
def hosts(running_hosts):
    """Test hosts beyond the lane, which routes to them."""
    running_hosts.reset()
    return running_hosts
