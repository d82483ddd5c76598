"""A fresh clone is built, installed, packaged and deleted. What it left must serve Docker."""
import contextlib
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import command, lane, manual, network
from harness.docker import Docker
from harness.engine import IMAGE
from harness.wait import wait_for

pytestmark = pytest.mark.no_runtime("it builds and installs a clone of its own")


@pytest.fixture(scope="module")
def package(built):
    return built["deb"]


@pytest.fixture(scope="module")
def docker(session_tmp, rootfs_template):
    engine = Docker(session_tmp, Path("/etc/docker/daemon.json"))
    try:
        engine.start(rootfs_template, settings={})
        engine("tag", IMAGE, "busybox").ok()
        yield engine
    finally:
        engine.stop()


def reload(docker):
    def ours(runtimes):
        return {name: runtime["path"] for name, runtime in runtimes.items() if name.startswith("agentrt")}

    def is_current():
        loaded = json.loads(docker("info", "--format", "{{json .Runtimes}}").ok())
        return ours(loaded) == ours(json.loads(docker.config.read_text()).get("runtimes", {}))

    docker.daemons.running["dockerd"].send_signal(signal.SIGHUP)
    wait_for(is_current, "Docker to reload")


@contextlib.contextmanager
def running_container(docker, program):
    """It must still take an exec at the end."""
    command.run([program, "install", "docker"]).ok()
    reload(docker)
    container = docker.launch()
    yield
    assert docker("exec", container, "id", "-u").ok() == "1000"
    docker("rm", "--force", container).ok()


def test_from_the_clone_with_compose(built, docker):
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
    manual.follow("guides/docker.md", actions={
        "sudo systemctl reload docker": lambda: reload(docker),
        "sudo systemctl daemon-reload && sudo systemctl restart docker": lambda: None})
    with running_container(docker, "/usr/bin/agentrt"):
        manual.follow("upgrade.md", "With a package", cwd=Path(package).parent)
    command.run(["dpkg", "--purge", "agentrt"]).ok()
    assert not Path("/usr/libexec/agentrt").exists()


def test_upgrade_of_the_archive(built, docker):
    with running_container(docker, "/opt/agentrt/bin/agentrt"):
        manual.follow("upgrade.md", "With the archive", cwd=Path(built["tar.gz"]).parent)


def test_moving_a_platform(docker, hosts, tmp, monkeypatch):
    hosts.names["packages.example.com"] = [network.WEB]
    monkeypatch.setenv("PATH", f"{lane.BUILD}:{os.environ['PATH']}")
    monkeypatch.setenv("DOCKER_HOST", docker.client[2])
    command.run(["mount", "--bind", hosts.resolv_conf, "/etc/resolv.conf"]).ok()
    try:
        manual.follow("guides/move-a-platform.md", cwd=tmp,
                      actions={"sudo systemctl reload docker": lambda: reload(docker)})
    finally:
        command.run(["umount", "--lazy", "/etc/resolv.conf"]).ok()
        Path("/etc/agentrt/policy.json").unlink(missing_ok=True)


def test_contents_of_the_deb(package):
    files = command.run(["dpkg-deb", "--contents", package]).ok()
    for path in ("bin/agentrt", "share/man/man1/agentrt.1.gz", "share/bash-completion/completions/agentrt",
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
    entries = command.run(["dpkg-deb", "--field", package, "Depends"]).ok().split(",")
    depends = {entry.split()[0].removesuffix("t64") for entry in entries}
    assert "criu" in command.run(["dpkg-deb", "--field", package, "Suggests"]).ok()
    for library in libraries - {"libcriu.so.2"}:
        owners = command.run(["dpkg-query", "--search", f"*/{library}"]).ok().splitlines()
        # Debian 13 renamed some packages to end in t64. They provide their former names.
        assert depends & {line.split(":")[0].removesuffix("t64") for line in owners}, library


def test_lintian_finds_no_error(package):
    result = command.run(["lintian", "--allow-root", "--fail-on", "error", package], timeout=10 * lane.TIMEOUT)
    assert result.code == 0, result


def test_the_deb_links_dynamically(package):
    depends = command.run(["dpkg-deb", "--field", package, "Depends"]).ok()
    assert all(name in depends for name in ("libyajl2", "libseccomp2", "libcap2", "libssl3"))


@pytest.mark.parametrize("has_apparmor_4", [False, True])
def test_the_deb_installs_the_profile_where_it_can_be_parsed(package, tmp, has_apparmor_4):
    command.run(["dpkg-deb", "--raw-extract", package, tmp]).ok()
    (tmp / "etc/apparmor.d/abi").mkdir(parents=True)
    (tmp / "etc/apparmor.d/abi" / ("4.0" if has_apparmor_4 else "3.0")).touch()
    link = tmp / "etc/apparmor.d/agentrt-runtime"
    command.run([tmp / "DEBIAN/postinst", "configure"], env={"DPKG_ROOT": str(tmp)}).ok()
    assert link.is_symlink() == has_apparmor_4
    assert not has_apparmor_4 or "userns," in Path(f"{tmp}{link.readlink()}").read_text()
    command.run([tmp / "DEBIAN/prerm", "remove"], env={"DPKG_ROOT": str(tmp)}).ok()
    assert not link.is_symlink()


def test_removing_the_deb_warns_while_docker_has_its_runtimes(package, tmp):
    def remove(step):
        return command.run([tmp / "DEBIAN/prerm", step], env={"DPKG_ROOT": str(tmp)})

    command.run(["dpkg-deb", "--raw-extract", package, tmp]).ok()
    assert remove("remove").err == ""
    (tmp / "etc/docker").mkdir(parents=True)
    (tmp / "etc/docker/daemon.json").write_text(json.dumps({"runtimes": {"agentrt": {"path": "/usr/bin/agentrt"}}}))
    assert remove("upgrade").err == ""
    result = remove("remove")
    assert result.code == 0 and "agentrt uninstall docker" in result.err


def test_contents_of_the_rpm(built):
    def query(option):
        return command.run(["rpm", "--query", "--package", option, built["rpm"]]).ok().splitlines()

    files = query("--list")
    assert {"/usr/bin/agentrt", "/usr/libexec/agentrt/agentrt-proxy"} <= set(files)
    assert not {"/etc", "/usr/bin", "/usr/libexec", "/usr/share/man/man1", "/etc/logrotate.d"} & set(files)
    assert query("--configfiles") == ["/etc/logrotate.d/agentrt"]
    requires = {line.split("(")[0] for line in query("--requires")}
    assert {"libyajl.so.2", "libnftnl.so.11", "libsystemd.so.0"} <= requires and "libapparmor.so.1" not in requires
