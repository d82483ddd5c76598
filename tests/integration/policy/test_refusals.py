"""Refusals at create, on sockets, folders and namespaces that the test made. The lane plays the host."""
import contextlib
import errno
import json
import os
import socket
import stat

import pytest

from harness import procfs
from harness.policy import write_policy
from harness.terminal import listen


@pytest.fixture
def mock_socket(tmp):
    path = tmp / "engine/docker.sock"
    with listen(path):
        yield path


def test_control_socket(agentrt, bundle, mock_socket):
    message = agentrt.try_create(bundle.bind(mock_socket, "/x", "ro")).refused("control-socket")
    assert "mounts[7]" in message and str(mock_socket) in message


@pytest.mark.parametrize("disguise", ["symlink", "hard link", "renamed", "bound", "folder", "linked folder",
                                      "relative", "dots"])
def test_control_socket_in_disguise(agentrt, bundle, mock_socket, host_mount, tmp, disguise):
    source = tmp / "harmless"
    if disguise == "symlink":
        source.symlink_to(mock_socket)
    elif disguise == "hard link":
        source.hardlink_to(mock_socket)
    elif disguise == "renamed":
        mock_socket.rename(source)
    elif disguise == "bound":
        source.touch()
        host_mount("--bind", mock_socket, source)
    elif disguise == "linked folder":
        source.symlink_to(mock_socket.parent)
    else:
        source = {"folder": mock_socket.parent, "relative": "../engine/docker.sock",
                  "dots": f"{tmp}//engine/../engine/./docker.sock"}[disguise]
    agentrt.try_create(bundle.bind(source, "/x")).refused("control-socket")


def test_any_other_socket(agentrt, bundle, tmp):
    with listen(tmp / "app.sock"):
        agentrt.try_create(bundle.bind(tmp / "app.sock", "/x")).refused("control-socket")


@pytest.mark.parametrize("bound_as", ["absolute path", "short path"])
def test_listening_socket_below_a_bound_folder(agentrt, bundle, shared, bound_as):
    path = shared / "a/b/app.sock"
    with listen(path, by_full_path=bound_as == "absolute path"):
        result = agentrt.run(bundle.bind(shared, "/x").shell("test ! -S /x/a/b/app.sock"))
    # Either answer keeps the socket out of reach.
    assert result.code == 0 or result.refused("control-socket")


@pytest.mark.parametrize("has_sock_diag, neighbours", [(True, 0), (True, 10), (False, 0)])
@pytest.mark.parametrize("way", ["plain", "datagram", "dots", "linked directory", "moved", "other file system",
                                 "overlay", "second name"])
def test_listener_where_no_walk_looks(agentrt, bundle, shared, tmp, host_mount, failing, way, has_sock_diag,
                                      neighbours):
    (deep := shared / "node_modules").mkdir()
    (other := tmp / "other").mkdir()
    name = deep / "s"
    if way == "dots":
        name = f"{other}/..//{name.relative_to(tmp)}"
    elif way == "linked directory":
        (other / "link").symlink_to(deep)
        name = other / "link/s"
    elif way == "moved":
        name = other / "s"
    elif way == "other file system":
        host_mount("-t", "tmpfs", "none", deep)
    elif way == "overlay":
        host_mount("-t", "tmpfs", "none", other)
        for part in ("upper", "work"):
            (other / part).mkdir()
        host_mount("-t", "overlay", "-o", f"lowerdir={deep},upperdir={other}/upper,workdir={other}/work", "none", deep)
    elif way == "second name":
        host_mount("--bind", shared, other)
        name = other / "node_modules/s"
    if not has_sock_diag:
        agentrt.launcher = failing("socket", errno.EPROTONOSUPPORT)
    bundle.bind(shared, "/x")
    with contextlib.ExitStack() as sockets:
        # These keep their names in the kernel's list, but are in no bind.
        for number in range(neighbours):
            neighbour = sockets.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            neighbour.bind(f"{name}{number}")
            os.unlink(f"{name}{number}")
        server = sockets.enter_context(
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM if way == "datagram" else socket.SOCK_STREAM))
        server.bind(str(name))
        if way != "datagram":
            assert agentrt.refusals(bundle) == set()
            server.listen()
        if way == "moved":
            name.rename(deep / "s")
            name.symlink_to(deep / "s")
        assert agentrt.refusals(bundle) == {"control-socket"}
        (deep / "s").unlink()
        assert agentrt.refusals(bundle) == set()


@pytest.mark.parametrize("kind", ["pid", "ipc", "network", "mount"])
def test_host_namespace_by_omission(agentrt, bundle, kind):
    agentrt.try_create(bundle.without_namespace(kind)).refused("host-namespace")


@pytest.mark.parametrize("kind", ["pid", "ipc", "network", "mount"])
def test_host_namespace_by_path(agentrt, bundle, kind):
    agentrt.try_create(bundle.namespace(kind, procfs.namespace_path(1, kind))).refused("host-namespace")


def test_host_namespace_by_a_bound_file(agentrt, bundle, host_mount, tmp):
    (tmp / "netns").touch()
    host_mount("--bind", "/proc/1/ns/net", tmp / "netns")
    agentrt.try_create(bundle.namespace("network", tmp / "netns")).refused("host-namespace")


@pytest.mark.parametrize("through_a_link", [False, True])
def test_credential_folder(agentrt, bundle, tmp, through_a_link):
    (tmp / ".ssh").mkdir()
    (tmp / "keys").symlink_to(".ssh")
    agentrt.try_create(bundle.bind(tmp / ("keys" if through_a_link else ".ssh"), "/x", "ro")).refused("host-path")


@pytest.mark.parametrize("part", ["root", "container", "parent"])
def test_our_own_state(agentrt, make_bundle, part):
    other = agentrt.create(make_bundle())
    source = {"root": agentrt.root, "container": agentrt.root / other.id, "parent": agentrt.root.parent}[part]
    agentrt.try_create(make_bundle().bind(source, "/x", "ro")).refused("host-path")


@pytest.mark.parametrize("keys", [lambda path: {"engine": path}, lambda path: {"network": {"caFile": path}}])
def test_what_any_profile_trusts_cannot_be_changed(agentrt, make_bundle, tmp, shared, keys):
    agentrt.flags = ["--policy", write_policy(tmp, {"profiles": {"other": keys(str(shared / "file"))}})]
    assert agentrt.refusals(make_bundle().bind(shared, "/x")) == {"host-path"}
    assert not agentrt.refusals(make_bundle().bind(shared, "/x", "ro"))


def test_a_search_for_sockets_that_fails_is_announced(agentrt, bundle, shared, failing):
    agentrt.launcher = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc/$$/net && exec "$@"', "sh",
                        *failing("socket", errno.EPROTONOSUPPORT)]
    assert "/proc/net/unix cannot be read" in agentrt("explain", "--bundle", bundle.bind(shared, "/x").save()).ok()


def test_privileged(agentrt, bundle):
    bundle.process["capabilities"]["bounding"].append("CAP_SYS_ADMIN")
    assert "SYS_ADMIN" in agentrt.try_create(bundle).refused("privileged")


def test_privileged_exec(agentrt, bundle):
    container = agentrt.launch(bundle)
    container.exec("true", flags=["--cap", "CAP_SYS_ADMIN"]).refused("privileged")
    assert container.pids() == [container.pid]


def test_device(agentrt, bundle):
    bundle.set("linux.devices", [{"path": "/dev/spare", "type": "c", "major": 60, "minor": 7}])
    agentrt.try_create(bundle).refused("device")


def test_device_by_bind(agentrt, bundle, tmp):
    os.mknod(tmp / "spare", stat.S_IFCHR | 0o666, os.makedev(60, 7))
    agentrt.try_create(bundle.bind(tmp / "spare", "/spare")).refused("device")


def test_refusal_reaches_the_log_and_runs_no_hook(agentrt, bundle, mock_socket, tmp):
    agentrt.flags = ["--log", tmp / "log.json", "--log-format", "json"]
    bundle.bind(mock_socket, "/x").hook("prestart", f"echo >{tmp}/ran")
    agentrt.try_create(bundle).refused("control-socket")
    assert "refused by policy [control-socket]" in json.loads((tmp / "log.json").read_text())["msg"]
    assert not (tmp / "ran").exists()


def test_credential_folder_that_is_itself_a_link(agentrt, bundle, tmp):
    """As dotfile managers leave it."""
    (tmp / "dotfiles/keys").mkdir(parents=True)
    (tmp / ".ssh").symlink_to("dotfiles/keys")
    agentrt.try_create(bundle.bind(tmp / ".ssh", "/x")).refused("host-path")


@pytest.mark.parametrize("bound, holds", [("home", ".config/gh"), ("home", ".git-credentials"), ("home", ".netrc"),
                                          (".config", "gcloud"), (".local", "share/keyrings")])
def test_folder_that_holds_credentials(agentrt, bundle, tmp, bound, holds):
    (tmp / "user" / bound / "harmless").mkdir(parents=True)
    assert agentrt.refusals(bundle.bind(tmp / "user" / bound, "/x")) == set()
    (tmp / "user" / bound / holds).mkdir(parents=True)
    assert holds in agentrt.try_create(bundle).refused("host-path")


@pytest.mark.parametrize("option", ["lowerdir={tmp}/.s\\sh:{tmp}/empty", "lowerdir+={tmp}/empty:{tmp}/empty",
                                    "upperdir={tmp}/empty:{tmp}/empty"], ids=["escape", "appended", "upper"])
def test_overlay_layer_is_read_as_the_kernel_reads_it(agentrt, bundle, tmp, option):
    """The kernel drops backslashes, and splits at colons in lowerdir alone."""
    (tmp / ".ssh").mkdir()
    (tmp / "empty").mkdir()
    with_colon = tmp / f"empty:{tmp}/empty"
    with_colon.parent.mkdir(parents=True)
    with_colon.symlink_to(tmp / ".ssh")
    assert agentrt.refusals(bundle.mount("/x", "overlay", option.format(tmp=tmp))) == {"host-path"}


def test_terminal_as_a_device(agentrt, bundle):
    """In a user namespace the host's node of that name would be bound."""
    bundle.set("linux.devices", [{"path": "/dev/pts/900", "type": "c", "major": 136, "minor": 900}])
    assert agentrt.refusals(bundle) == {"device"}


def test_exec_as_a_user_that_is_mapped_to_the_hosts_root(agentrt, bundle):
    ordinary = {"containerID": 0, "hostID": 100000, "size": 2000}
    bundle.namespace("user").set("linux.gidMappings", [ordinary])
    bundle.set("linux.uidMappings", [ordinary, {"containerID": 3000, "hostID": 0, "size": 1}])
    os.chown(bundle.rootfs, 100000, 100000)
    for folder in ("etc", "home"):
        (bundle.rootfs / folder).mkdir(exist_ok=True)
        os.chown(bundle.rootfs / folder, 100000, 100000)
    container = agentrt.launch(bundle)
    assert container.sh("id -u", ["-u", "1500"]) == "1500"
    container.exec("id", flags=["-u", "3000"]).refused("privileged")


@pytest.mark.parametrize("root, source, rules", [
    ("buildkit/executor/step/rootfs", "overlay2/cache/diff", set()),
    ("buildkit/executor/step/rootfs", "tmp/buildkit-secrets1/id", set()),
    ("buildkit/executor/step/rootfs", "overlay2/cache", {"host-path"}),
    ("overlay2/container/merged", "overlay2/cache/diff", {"host-path"}),
])
def test_only_a_build_step_may_bind_one_of_dockers_layers(agentrt, config_only, root, source, rules):
    config_only.set("root.path", f"/var/lib/docker/{root}").bind(f"/var/lib/docker/{source}", "/cache")
    assert agentrt.refusals(config_only) == rules
