"""`policy reload` of an engine's container, which it finds through the policy file and the log."""
import pytest

from harness import command


@pytest.fixture
def reload(agentrt, tmp):
    return lambda name: command.run(
        [agentrt.program, "--root", tmp / "elsewhere", *agentrt.flags, "policy", "reload", name])


def test_a_mistake_in_the_policy_file_is_named(allow, agentrt, reload):
    container = allow()
    reload(container.id).ok()
    agentrt.flags[1].write_text('{"version": 1, "profiles": {"default": {"netwrok": {}}}}')
    reload(container.id).error("netwrok")


def test_an_ambiguous_id_and_a_name_are_told_apart(agentrt, make_member, reload):
    for name in "box-1", "box-2":
        member = make_member()
        member.id = name
        agentrt.launch(member)
    reload("box").error("give more of the id")
    reload("web").error("does not exist", "give an id or its start")
