"""`explain --bundle` notes what policy admits and create then fails on."""
import pytest


def obstacles(agentrt, bundle):
    report = agentrt.explain(bundle)
    assert report["verdict"] == "run"
    return [note for note in report["notes"] if "create would fail" in note]


@pytest.mark.parametrize("profile", ["default", "strict", "dev", "workbench", "browser", "compat"])
def test_a_sound_bundle_has_none(agentrt, bundle, shared, profile):
    agentrt.flags = [*agentrt.flags, "--profile", profile]
    bundle.bind(shared, "/workspace").set("linux.sysctl", {"net.ipv4.ip_default_ttl": "32"})
    assert obstacles(agentrt, bundle) == []


@pytest.mark.parametrize("spoil, cause", [
    (lambda bundle, absent: bundle.set("linux.sysctl", {"vm.no_such_setting": "1"}), "would change the host"),
    (lambda bundle, absent: bundle.bind(absent, "/x"), "absent: no such file"),
    (lambda bundle, absent: bundle.set("root.path", absent), "root.path: open"),
    (lambda bundle, absent: bundle.without_namespace("ipc").linux["namespaces"].append(
        {"type": "ipc", "path": absent}), "].path: open"),
], ids=["sysctl", "bind", "root", "namespace"])
def test_the_note_has_the_cause_that_create_gives(agentrt, bundle, tmp, spoil, cause):
    spoil(bundle, str(tmp / "absent"))
    [note] = obstacles(agentrt, bundle)
    assert cause in note
    agentrt.run(bundle).error(cause)
