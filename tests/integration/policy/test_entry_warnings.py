"""Entries that are valid, but probably not what was meant."""
import json
import os

import pytest

from harness.policy import use_profile, write_policy
from harness.service import write_secret

ANYONE = "covers names that anyone can get"


@pytest.mark.unprivileged
@pytest.mark.parametrize("entry, warning", [
    ("*.github.io", f"{ANYONE}, below github.io"),
    ("*.GitHub.IO.:8443", f"{ANYONE}, below github.io"),
    ("*.amazonaws.com", ANYONE),  # no public suffix itself, but above many
    ("*.a-region.compute.amazonaws.com", ANYONE),  # one by a rule with a wildcard
    ("localhost:5432", "own loopback"),
    ("app.localhost", "own loopback"),
    ("*.acme.github.io", None), ("github.io", None), ("*.example.com", None), ("*.team.svc.cluster.local", None),
    ("localhost.example.com", None), ("192.0.2.0/24", None),
])
def test_check_and_explain_warn(agentrt, config_only, tmp, entry, warning):
    agentrt.flags = ["--policy", write_policy(tmp, {
        "hostGroups": {"ours": [entry]}, "profiles": {"default": {"network": {"allow": ["@ours"]}}, "child": {}}})]
    checked = agentrt("policy", "check")
    assert ": ok" in checked.ok()
    notes = [note for note in agentrt.explain(config_only)["notes"] if "network.allow" in note]
    for lines in (checked.err.splitlines(), notes):
        assert [f'"{entry}"' in line and warning in line for line in lines] == ([True] if warning else [])


@pytest.mark.unprivileged
def test_the_hosts_of_a_credential(agentrt, tmp):
    use_profile(agentrt, tmp, credentials=[
        {"env": "TOKEN", "file": str(write_secret(tmp / "secret")), "hosts": ["*.github.io"]}])
    assert f'credential TOKEN: "*.github.io" {ANYONE}' in agentrt("policy", "check").err


def test_create_needs_no_libpsl_and_explain_says_when_it_has_none(agentrt, bundle, tmp):
    (tmp / "libpsl.so.5").write_text("not a library")
    without = {**os.environ, "LD_LIBRARY_PATH": str(tmp)}
    use_profile(agentrt, tmp, network={"allow": ["*.github.io"]})
    checked = agentrt("policy", "check", env=without)
    assert checked.ok() and "was not checked" in checked.err and "cannot load libpsl" in checked.err
    bundle.process["args"] = ["echo", "ran"]
    ran = agentrt.run(bundle, env=without)
    assert (ran.ok(), ran.err) == ("ran", "")


def test_explain_of_a_running_container(agentrt, bundle, tmp):
    container = use_profile(agentrt, tmp, network={"allow": ["*.github.io"]}).launch(bundle)
    assert any(ANYONE in note for note in json.loads(agentrt("explain", "--json", container.id).ok())["notes"])


@pytest.mark.unprivileged
def test_services_are_checked_too(agentrt, tmp):
    use_profile(agentrt, tmp, network={"services": ["*.github.io"]})
    warnings = agentrt("policy", "check").err
    assert "network.services" in warnings and ANYONE in warnings


@pytest.mark.parametrize("extends, warns", [(None, True), ("workbench", False), ("default", False)])
def test_a_profile_named_workbench_may_predate_the_built_in_one(agentrt, config_only, tmp, extends, warns):
    policy = write_policy(tmp, {"profiles": {"workbench": {"extends": extends, "limits": {"pids": 100}}}})
    agentrt.flags = ["--policy", policy, "--profile", "workbench"]
    checked = agentrt("policy", "check")
    assert ": ok" in checked.ok()
    for text in (checked.err, agentrt("doctor").out, " ".join(agentrt.explain(config_only)["notes"])):
        assert ("which has root and sudo" in text) == warns
