"""What the state root holds beside the containers' folders: spare records and compiled filters."""
import os
import shutil
import socket

from harness.wait import wait_for


def test_id_stays_in_use_when_its_folder_is_lost(runtime, make_bundle):
    first, second = runtime.launch(make_bundle()), make_bundle()
    second.id, pid = first.id, first.pid
    shutil.rmtree(runtime.root / first.id)
    result = runtime.try_create(second)
    first.delete("--force").ok()
    result.error("delete --force")
    wait_for(lambda: not os.path.exists(f"/proc/{pid}/fd/0"), "the first container to end")
    runtime.create(second)


def test_spares_of_another_user_are_not_believed(runtime, bundle, make_bundle):
    container = runtime.launch(bundle)
    spares = runtime.root / ".spares"
    shutil.copy(spares / container.id, spares / "planted")
    os.chown(spares, 1234, 1234)
    runtime("delete", "--force", "planted").ok()
    status, created = container.status, runtime.try_create(make_bundle())
    os.chown(spares, 0, 0)
    (spares / "planted").unlink(missing_ok=True)
    assert status == "running"
    created.error(".spares belongs to another user")


def test_another_build_compiles_its_own_filters(bare, bundle, tmp):
    def entries():
        return {entry.read_bytes() for entry in (bare.root / ".cache").iterdir()}

    bare.run(bundle.shell("true").set("linux.seccomp", {"defaultAction": "SCMP_ACT_ALLOW"})).ok()
    before = entries()
    bare.run(bundle).ok()
    assert entries() == before

    program = bytearray(bare.program.read_bytes())
    program[program.index(b"\3\0\0\0GNU\0") + 8] ^= 1  # the first byte of the build id
    bare.program = tmp / bare.program.name
    bare.program.write_bytes(program)
    bare.program.chmod(0o755)
    bare.run(bundle).ok()
    assert entries() != before


def test_a_symlink_does_not_choose_the_cache(runtime, bundle, tmp):
    (elsewhere := tmp / "elsewhere").mkdir(mode=0o755)
    runtime.root.mkdir(exist_ok=True)
    (runtime.root / ".cache").symlink_to(elsewhere)
    assert runtime.run(bundle.shell("echo ran").set("linux.seccomp", {"defaultAction": "SCMP_ACT_ALLOW"})).ok() == "ran"
    assert not list(elsewhere.iterdir())


def test_a_socket_of_another_user_is_not_given_a_pods_rules(agentrt, make_bundle):
    network = f"/proc/{agentrt.launch(make_bundle()).pid}/ns/net"
    (planted := agentrt.root / "+planted").mkdir()  # it comes first in the list
    os.chown(planted, 1234, 1234)
    folder = os.open(planted, os.O_PATH)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"/proc/self/fd/{folder}/network-{os.stat(network).st_ino}.socket")
        listener.listen()
        result = agentrt.run(make_bundle().namespace("network", network).shell("echo joined"))
        os.close(folder)
        shutil.rmtree(planted)
        with listener.accept()[0] as connection:
            assert connection.recv(100) == b""
    assert result.ok() == "joined"
