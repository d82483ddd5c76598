"""A profile that asks for what will not happen is refused where it is used, and the rest of the file runs."""
import json

import pytest

from harness.policy import write_policy

pytestmark = pytest.mark.unprivileged

CONFLICTS = [
    ("scratch.rootSize", {"scratch": {"rootSize": "5GiB"}}),
    ("scratch.exec", {"extends": "compat", "scratch": {"exec": False}}),
    ("scratch.shmSize", {"extends": "compat", "scratch": {"shmSize": "1GiB"}}),
    ("capabilities", {"capabilities": ["CAP_CHOWN"]}),
    ("capabilities", {"extends": "dev", "capabilities": ["CAP_NET_RAW"]}),
    ("sudo", {"extends": "dev", "sudo": True, "capabilities": ["CAP_CHOWN"]}),
    ("uid", {"extends": "dev", "uid": 7}),
    ("gid", {"extends": "compat", "gid": 7}),
    ("mounts.mapOwner", {"extends": "compat", "mounts": {"mapOwner": "always"}}),
    ("mounts.allowSockets", {"mounts": {"allowSockets": ["/srv/mock/docker.sock"]}}),
    ("network.allow", {"extends": "compat", "network": {"allow": ["example.com"]}}),
    ("network.upstreamProxy", {"network": {"mode": "open", "upstreamProxy": "http://proxy.example.com:3128"}}),
    ("engine", {"engine": "/usr/bin/runsc"}),
    ("microvm", {"microvm": {"accelerator": "emulation"}}),
]
REFUSED_BY_THEIR_OWN_RULES = [
    ("mounts.allowSockets", {"isolation": "gvisor", "mounts": {"allowSockets": ["/srv/mock.sock"]}}),
    ("network", {"isolation": "wasm", "network": {"mode": "public"}}),
    ("root", {"isolation": "wasm", "root": "disposable"}),
    ("root", {"extends": "dev", "isolation": "gvisor", "root": "read-only"}),
    ("checkpoint", {"extends": "dev", "checkpoint": True}),
    ("checkpoint", {"isolation": "microvm", "checkpoint": True}),
]


def check(agentrt, tmp, **profiles):
    agentrt.flags = ["--policy", write_policy(tmp, {"profiles": profiles})]
    return agentrt("policy", "check")


@pytest.mark.parametrize("key, profile", CONFLICTS + REFUSED_BY_THEIR_OWN_RULES)
def test_only_that_profile_is_refused(agentrt, config_only, tmp, key, profile):
    result = check(agentrt, tmp, odd=profile, plain={})
    assert result.code == 1 and len(result.out.splitlines()) == 1 and f"profiles.odd.{key}: " in result.out, result
    agentrt.flags += ["--profile", "plain"]
    assert agentrt.refusals(config_only) == set()

    agentrt.flags[-1] = "odd"
    refusals = agentrt.explain(config_only)["refusals"]
    assert refusals
    if (key, profile) in CONFLICTS:
        assert [(refusal["rule"], refusal["path"]) for refusal in refusals] == [("profile", key)]
        assert "; " in refusals[0]["message"]


@pytest.mark.parametrize("profiles", [
    {"child": {"extends": "dev", "user": "non-root", "root": "read-only"}},
    {"base": {"network": {"allow": ["example.com"]}}, "child": {"extends": "base", "network": {"mode": "open"}}},
    {"base": {"microvm": {"accelerator": "emulation"}}, "child": {"extends": "base", "isolation": "microvm"}},
    {"child": {"extends": "compat", "network": {"allow": ["169.254.7.7"]}}},
])
def test_a_key_may_be_turned_off_or_left_for_others(agentrt, tmp, profiles):
    assert ": ok" in check(agentrt, tmp, **profiles).ok()


def test_what_show_prints_can_be_copied(agentrt, tmp):
    names = agentrt("policy", "check").ok().split("Profiles: ")[1].split(", ")
    copies = {f"my-{name}": json.loads(agentrt("policy", "show", name).ok()) for name in names}
    assert len(copies) > 5 and ": ok" in check(agentrt, tmp, **copies).ok()
