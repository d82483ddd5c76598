"""docs/reference/rules.md and events.md have exactly the rules and events of the tables, and so has the code."""
import re

import pytest

from harness import seccomp, tables
from harness.audit import events
from harness.policy import use_profile

RULES = dict(re.findall(r'#define (RULE_\w+) "(.*)"', (tables.SOURCE / "specs/rule_names.h").read_text()))
EVENTS_PAGE = tables.page("events.md")
# These explain rules and events, or match them. They do not make them.
READERS = ("runtime/audit/event", "runtime/history/", "runtime/metrics/")
WRITERS = "".join(text for name, text in tables.sources().items() if not name.startswith(READERS))


def reads_only_files(test):
    return pytest.mark.unprivileged(pytest.mark.no_runtime("compares files with the tables in the code")(test))


def literals_passed_as(parameter):
    """The string literals that the code passes to any function's `const char *` parameter of that name."""
    argument = r"(?:[^,();]|\([^()]*\))+,\s*"
    everything, found = "".join(tables.sources().values()), set()
    for text in (text for name, text in tables.sources().items() if name.endswith(".c")):
        if f"const char *{parameter}" not in text:
            continue
        for start, function, before in re.findall(rf"^(\w[^(\n]*?)(\w+)\(([^()]*)const char \*{parameter}[,)]", text,
                                                  re.MULTILINE):
            call = rf'{function}(?<!\w{function})\((?:{argument}){{{before.count(",")}}}"([^"]*)"'
            found |= set(re.findall(call, text if start.startswith("static") else everything))
    return found


@reads_only_files
def test_page_has_the_rules():
    rows = tables.rows(tables.page("rules.md"), "rule")
    assert {row["rule"].strip("`") for row in rows} == set(RULES.values())
    assert all(all(row.values()) for row in rows)


@reads_only_files
def test_code_uses_every_rule_and_takes_none_from_elsewhere():
    assert set(re.findall(r"\bRULE_[A-Z_]+", WRITERS)) == set(RULES)
    assert not literals_passed_as("rule") | set(re.findall(r'"rule", json_string\([^,]+, "(.*?)"', WRITERS))


@reads_only_files
def test_page_has_the_events_and_their_fields():
    documented = {row["event"].strip("`"): set(tables.quoted(row["fields"]))
                  for row in tables.rows(EVENTS_PAGE, "event")}
    assert documented == {name: {*kind["matchable"], *kind["other"]}
                          for name, kind in tables.in_code()["events"].items()}


@reads_only_files
def test_code_writes_and_explains_every_event_and_no_other():
    names = set(tables.in_code()["events"])
    explained = re.findall(r'^    \{"([a-z.]+)", ', tables.sources()["runtime/audit/events.c"], re.MULTILINE)
    assert set(explained) == names
    assert {"exit", "net.denied"} <= literals_passed_as("event") <= names
    assert {name for name in names if f'"{name}"' in WRITERS} == names


def test_a_real_log_has_only_documented_fields(agentrt, bundle, tmp):
    use_profile(agentrt, tmp, limits={"timeout": "1h"}, alerts=[{"on": "exec", "action": "log"}])
    container = agentrt.launch(bundle)
    container.sh(f"{seccomp.probe('keyctl')}; sudo true || true")
    agentrt("update", "--pids-limit", "99", container.id).ok()
    agentrt("allow", container.id, "a.example").ok()
    agentrt("policy", "reload", container.id).ok()
    container.delete("--force").ok()

    lines = events(agentrt, container.id)
    assert {line["event"] for line in lines} >= {"create", "start", "exec", "syscall.denied", "sudo.denied", "alert",
                                                 "update", "allow", "reload", "exit"}
    common = {name for row in tables.rows(EVENTS_PAGE, "field") for name in tables.quoted(row["field"])}
    for line in lines:
        kind = tables.in_code()["events"][line["event"]]
        assert set(line) <= {*common, *kind["matchable"], *kind["other"]}, line
