"""Links in the image must not move what policy does to a bound folder."""
import pytest

from harness.terminal import listen


@pytest.fixture
def hook(shared):
    file = shared / ".git/hooks/pre-commit"
    file.parent.mkdir(parents=True)
    file.write_text("original")
    file.chmod(0o666)
    return file


def test_protection_follows_a_linked_destination(agentrt, bundle, shared, hook):
    bundle.add_link("/workspace", "/real")
    script = "cat /real/.git/hooks/pre-commit; echo changed >/real/.git/hooks/pre-commit; true"
    assert agentrt.sh(bundle.bind(shared, "/workspace"), script) == "original"
    assert hook.read_text() == "original"


@pytest.mark.parametrize("profile", ["default", "dev"])
def test_volume_cannot_hide_the_way_to_a_protected_file(agentrt, bundle, shared, hook, profile):
    """An image can declare a volume, which the engine mounts after the workspace."""
    agentrt.flags = ["--profile", profile]
    bundle.add_link("/workspace", "/x-volume/hop")
    bundle.add_link("/x-volume/hop", "/real")
    bundle.bind(shared, "/workspace").mount("/x-volume", "tmpfs")
    result = agentrt.run(bundle.shell("echo changed >/real/.git/hooks/pre-commit"))
    assert hook.read_text() == "original"
    result.error("/workspace", "link")


def test_mask_cannot_hide_the_way_to_a_socket(agentrt, bundle, shared):
    bundle.add_link("/workspace", "/masked/hop")
    bundle.add_link("/masked/hop", "/real")
    bundle.bind(shared, "/workspace").set("linux.maskedPaths", ["/masked"])
    with listen(shared / "app.sock", by_full_path=False):
        result = agentrt.run(bundle.shell("test ! -S /real/app.sock || echo reachable"))
    assert result.out == ""
    result.error("/workspace", "link")


@pytest.mark.parametrize("link, target", [("/etc/passwd", "/workspace/.envrc"), ("/workspace", "/etc")])
def test_account_files_leave_no_stub_in_a_bound_folder(agentrt, bundle, shared, link, target):
    (bundle.rootfs / "etc/passwd").unlink()
    bundle.add_link(link, target)
    agentrt.run(bundle.bind(shared, "/workspace").set("process.user.uid", 2345)).ok()
    assert list(shared.iterdir()) == []
