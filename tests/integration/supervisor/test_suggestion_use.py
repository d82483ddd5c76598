"""`policy suggest` says how to put its output to use."""
from harness import seccomp


def test_it_names_the_profile_to_select(agentrt, make_bundle):
    denied, content = make_bundle(), make_bundle()
    agentrt.sh(denied, seccomp.probe("unshare", 0))
    assert "--profile suggested" in agentrt("policy", "suggest", denied.id).err
    agentrt.sh(content, "true")
    result = agentrt("policy", "suggest", content.id)
    assert result.ok() and "nothing to add" in result.err and "--profile" not in result.err
