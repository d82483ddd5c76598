"""A fresh clone is built, installed, packaged and deleted. What it left must serve Docker."""
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import command, lane, manual
from harness.docker import Docker
from harness.engine import IMAGE
from harness.wait import wait_for

pytestmark = pytest.mark.no_runtime("it builds and installs a clone of its own")


@pytest.fixture(scope="module")
def package(session_tmp):
    """Leaves the clone's build installed in /usr/local, and returns its .deb."""
    if not (manual.CHECKOUT / ".git").exists():
        pytest.skip("clones the checkout, which is no git repository")
    assert lane.OWN_SYSTEM
    clone = session_tmp / "clone"
    command.run(["git", "config", "--global", "safe.directory", "*"]).ok()
    command.run(["git", "clone", "--quiet", f"file://{manual.CHECKOUT}", clone]).ok()
    # The level of optimisation is nothing to this lane, and the build is most of its time.
    manual.follow("install.md", cwd=clone, timeout=30 * lane.TIMEOUT, env={**os.environ, "CMAKE_BUILD_TYPE": "Debug"})
    [built] = clone.glob("build/agentrt_*.deb")
    kept = shutil.copy(built, session_tmp)
    shutil.rmtree(clone)
    return kept


@pytest.fixture(scope="module")
def docker(package, session_tmp, rootfs_template):
    engine = Docker(session_tmp, Path("/etc/docker/daemon.json"))
    try:
        engine.start(rootfs_template, settings={})
        engine("tag", IMAGE, "busybox").ok()
        yield engine
    finally:
        engine.stop()


def reload(docker):
    def is_current():
        runtimes = docker("info", "--format", "{{json .Runtimes}}").ok()
        return all((text in runtimes) == (text in docker.config.read_text())
                   for text in ("/usr/local/bin/agentrt", "/usr/bin/agentrt"))

    docker.daemons.running["dockerd"].send_signal(signal.SIGHUP)
    wait_for(is_current, "Docker to reload")


def test_from_the_clone_with_compose(docker):
    command.run(["/usr/local/bin/agentrt", "install", "docker"]).ok()
    reload(docker)
    example = "/usr/local/share/doc/agentrt/contrib/docker/compose.yaml"
    compose = [*docker.client, "compose"]
    if command.run([*compose, "version"]).code != 0:
        compose = ["docker-compose", *docker.client[1:]]
    try:
        output = command.run([*compose, "--file", example, "up"], timeout=2 * lane.TIMEOUT).ok()
    finally:
        command.run([*compose, "--file", example, "down"])
    assert "agent runs as 1000" in output and "builder runs as 0" in output


def test_from_the_deb_by_the_manual(docker, package, monkeypatch):
    shutil.rmtree("/usr/local/libexec/agentrt")
    Path("/usr/local/bin/agentrt").unlink()
    command.run(["dpkg", "--install", package]).ok()
    monkeypatch.setenv("PATH", "/usr/sbin:/usr/bin")
    monkeypatch.setenv("DOCKER_HOST", docker.client[2])
    manual.follow("docker.md", {"sudo systemctl reload docker": lambda: reload(docker)})
    command.run(["dpkg", "--purge", "agentrt"]).ok()
    assert not Path("/usr/libexec/agentrt").exists()


def test_contents_of_the_deb(package):
    files = command.run(["dpkg-deb", "--contents", package]).ok()
    for path in ("bin/agentrt", "share/man/man1/agentrt.1", "share/bash-completion/completions/agentrt",
                 "share/zsh/vendor-completions/_agentrt"):
        assert f" ./usr/{path}\n" in files + "\n"
    assert "bare-runtime" not in files
    # The build tree has every helper, whether or not the list of those to install does.
    for helper in lane.BUILD.glob("agentrt-*"):
        assert f" ./usr/libexec/agentrt/{helper.name}\n" in files + "\n"


def test_links_of_the_installed_manual(package, tmp):
    command.run(["dpkg-deb", "--extract", package, tmp]).ok()
    targets = {page.parent / link for page in tmp.glob("usr/share/doc/agentrt/**/*.md")
               for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())}
    assert targets and [target for target in targets if not target.exists()] == []


def test_deb_depends_on_every_library(package, tmp):
    """Also on those loaded only when needed, whose names are strings in the programs."""
    command.run(["dpkg-deb", "--extract", package, tmp]).ok()
    programs = b"".join(path.read_bytes() for path in (tmp / "usr/bin/agentrt", *tmp.glob("usr/libexec/agentrt/*")))
    libraries = {name.decode() for name in re.findall(rb"\0(lib[\w-]+\.so\.[\d.]+)(?=\0)", programs)}
    assert {"libc.so.6", "libsystemd.so.0"} <= libraries
    depends = {entry.split()[0] for entry in command.run(["dpkg-deb", "--field", package, "Depends"]).ok().split(",")}
    assert "criu" in command.run(["dpkg-deb", "--field", package, "Suggests"]).ok()
    for library in libraries - {"libcriu.so.2"}:
        owners = command.run(["dpkg-query", "--search", f"*/{library}"]).ok().splitlines()
        assert depends & {line.split(":")[0] for line in owners}, library
