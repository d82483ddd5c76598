"""docs/reference/commands.md has exactly the commands and flags of --help, and the keys of their JSON."""
import json
import re

import pytest

from harness import tables
from harness.policy import use_profile

PAGE = tables.page("commands.md")
SECTIONS = {title.strip("`"): text for title, text in tables.sections(PAGE, 3).items()}
SECTIONS[""] = tables.sections(PAGE, 2)["Global flags"]


def documented_flags(name):
    """Those in its table, and those that it says it takes from another command."""
    flags = {row["flag"].replace("`", "") for row in tables.rows(SECTIONS[name], "flag")}
    if shared := re.search(r"takes the flags of \[`(\w+)`\]\(#\w+\)(?:, except ([^.]*))?", SECTIONS[name]):
        left_out = tables.quoted(shared[2] or "")
        flags |= {flag for flag in documented_flags(shared[1]) if tables.long_name(flag) not in left_out}
    return flags


@pytest.mark.unprivileged
def test_commands_and_flags():
    assert set(SECTIONS) == set(tables.help_texts())
    for name, text in tables.help_texts().items():
        assert documented_flags(name) == tables.flags_in(text), name


@pytest.mark.unprivileged
def test_each_command_has_an_example_with_its_own_flags():
    for name, text in tables.help_texts().items():
        if name not in ("", "policy"):
            example = re.search(rf"^(?:sudo )?agentrt {name}\b(.*)", SECTIONS[name], re.MULTILINE)[1]
            known = {tables.long_name(flag) for flag in tables.flags_in(text)}
            assert set(re.findall(r"--[a-z-]+", example)) <= known, name


@pytest.mark.unprivileged
def test_the_page_names_the_flags_that_help_leaves_out_and_no_others():
    source = "".join(text for name, text in tables.sources().items() if name.startswith("cmd/"))
    in_tables = re.findall(r"""\{"([a-z0-9-]+)", (?:(?:0|'.'), OPTION_|"\w+", "\w+", VALUE_)""", source)
    shown = {tables.long_name(flag) for text in tables.help_texts().values() for flag in tables.flags_in(text)}
    assert set(re.findall(r"`(--[a-z0-9-]+)", PAGE)) == shown | {f"--{name}" for name in in_tables}


def check_json(agentrt, name, *arguments):
    """Runs the command with --json, and returns what it printed, whose keys the page must name."""
    document = json.loads(agentrt(*name.split(), "--json", *arguments).ok())
    keys = set(document[0] if isinstance(document, list) else document)
    assert keys and keys <= set(tables.quoted(SECTIONS["state" if name == "list" else name])), name
    return document


def test_json_about_a_container(agentrt, bundle, tmp):
    use_profile(agentrt, tmp)
    assert agentrt("list", "--json").ok() == "[]"
    container = agentrt.launch(bundle)
    assert check_json(agentrt, "list")[0]["id"] == check_json(agentrt, "state", container.id)["id"] == container.id
    assert json.loads(agentrt("ps", "--json", container.id).ok()) == [container.state()["pid"]]
    assert check_json(agentrt, "allow", container.id, "a.example") == {"id": container.id, "entry": "a.example"}
    for which in container.id, "--all":
        assert check_json(agentrt, "policy reload", which) == {"reloaded": [container.id], "failed": []}
    for name, *flags in ["explain"], ["events", "--stats"], ["audit", "--summary"], ["audit", "--verify"]:
        check_json(agentrt, name, *flags, container.id)
    check_json(agentrt, "features")

    (tmp / "other.json").write_text('{"version": 1, "profiles": {"test": {"network": {"mode": "open"}}}}')
    result = agentrt("--policy", tmp / "other.json", "policy", "reload", "--all", "--json")
    (failure,) = json.loads(result.out)["failed"]
    assert result.code == 1 and failure["id"] == container.id and "network.mode" in failure["error"]


@pytest.mark.unprivileged
def test_json_of_policy_check(agentrt, tmp):
    file = tmp / "policy.json"
    file.write_text('{"version": 1, "profiles": {"ours": {"network": {"allow": ["localhost"]}}}}')
    report = check_json(agentrt, "policy check", file)
    assert (report["exists"], report["profiles"][-1], report["agents"][0]) == (True, "ours", "claude")
    assert report["conflicts"] == [] and "localhost" in report["warnings"][0]

    file.write_text('{"version": 1, "profiles": {"ours": {"capabilities": ["CAP_KILL"]}}}')
    result = agentrt("policy", "check", "--json", file)
    result.error("ask for what will not happen")
    assert "capabilities" in json.loads(result.out)["conflicts"][0]


def test_json_of_sessions(agentrt, tmp):
    use_profile(agentrt, tmp)
    assert check_json(agentrt, "sandbox", "--session", "described", "--", "true")["exitCode"] == 0
    try:
        check_json(agentrt, "sandbox list")
        check_json(agentrt, "sandbox stop", "described")
        assert "described" in agentrt("sandbox", "list", "--quiet").ok().splitlines()
    finally:
        check_json(agentrt, "sandbox remove", "described")
