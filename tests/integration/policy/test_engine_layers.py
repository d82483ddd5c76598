"""Under `dev` our overlay lies on the engine's layers where it can, and shows what the engine's overlay shows."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

LISTING = "cd /opt; find . -type f | sort | while read f; do echo $f $(stat -c %u:%a $f) $(cat $f); done"


@pytest.fixture
def engine_root(agentrt, bundle, tmp, host_mount):
    """Mounts the bundle's image beneath a second layer, which has whiteouts. Gives the overlay."""
    for name in ("kept", "removed", "changed", "emptied/old"):
        bundle.add_file(f"/opt/{name}", "image")
    for name in ("layer", "upper", "work", "merged"):
        (tmp / name).mkdir()
    (tmp / "layer/opt/emptied").mkdir(parents=True)
    (tmp / "layer/opt/emptied/new").write_text("layer")
    os.setxattr(tmp / "layer/opt/emptied", "trusted.overlay.opaque", b"y")
    subprocess.check_call(["mknod", tmp / "layer/opt/removed", "c", "0", "0"])

    def mount(options="metacopy=off", layer=tmp / "layer"):
        host_mount("-t", "overlay", "-o",
                   f"lowerdir={layer}:{bundle.rootfs},upperdir={tmp}/upper,workdir={tmp}/work,{options}",
                   "overlay", tmp / "merged")
        os.chown(tmp / "merged/opt/changed", 33, 33)
        bundle.set("root.path", str(tmp / "merged"))
        agentrt.flags = ["--profile", "workbench"]
        if agentrt.explain(bundle)["ids"] != "unused":
            pytest.skip("this kernel cannot idmap an overlay, and so has no choice")
        agentrt.flags = ["--profile", "dev"]
        return tmp / "merged"
    return mount


def look(container, root):
    """Asserts that the container sees the engine's files. Returns the number of layers beneath its root."""
    assert container.sh(LISTING) == subprocess.check_output(
        LISTING.replace("/opt", f"{root}/opt"), shell=True, text=True).strip()
    return len(re.search(r"lowerdir=([^,]*)", container.sh("grep ' / / ' /proc/self/mountinfo"))[1].split(":"))


def test_on_the_layers(agentrt, bundle, engine_root):
    root = engine_root()
    container = agentrt.launch(bundle)
    assert look(container, root) == 3
    container.sh("cd /opt; echo more >>changed; rm kept; mv emptied moved; grep -q layer moved/new")
    assert (root / "opt/changed").read_text() == "image" and (root / "opt/kept").exists()


def test_not_where_a_layer_holds_only_a_files_metadata(agentrt, bundle, engine_root):
    root = engine_root("metacopy=on")
    assert look(agentrt.launch(bundle), root) == 1


@pytest.mark.parametrize("name", ["layer", "upper"])
def test_not_where_a_layers_name_leads_elsewhere(agentrt, bundle, engine_root, tmp, host_mount, name):
    root = engine_root()
    host_mount("-t", "tmpfs", "none", tmp / name)
    assert look(agentrt.launch(bundle), root) == 1


def test_not_under_docker_which_copies_into_its_own_mount(agentrt, bundle, engine_root):
    root = engine_root()
    (settings := Path("/var/lib/docker/containers", bundle.id)).mkdir(parents=True)
    (settings / "hosts").touch()
    container = agentrt.launch(bundle.bind(settings / "hosts", "/etc/hosts").set("process.cwd", "/opt/emptied"))
    (root / "opt/emptied/copied").write_text("later")
    assert container.sh("cat copied") == "later"
    shutil.rmtree(settings)
