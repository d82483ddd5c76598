"""Every command, flag and JSON key of the old build is in the new one. Both are run, and their output is compared."""
import json
import re

import pytest

from harness import seccomp
from harness.audit import events, parse
from harness.wait import wait_for
from release import scenes
from release.builds import OTHER, RELEASED, WEB, allowing
from release.documents import keys


def listed_commands(help_text):
    return re.findall(r"^  (\S+)", help_text.partition("Commands:\n")[2].partition("\n\n")[0], re.MULTILINE)


def commands(runtime):
    """Each as its words: none for the program itself, and two where its help offers a choice of actions."""
    found = {()}
    for verb in listed_commands(runtime("--help").ok()):
        text = runtime(verb, "--help").ok()
        usage = re.search(rf"^Usage: \S+ {verb}\b(.*)", text, re.MULTILINE)[1]
        actions = re.findall(r"(?:^|\||\[FLAGS\]) ?([a-z]+)\b", usage) if "|" in usage else []
        actions += listed_commands(text)
        found |= {(verb,), *((verb, action) for action in actions)}
    return found


def flags(runtime, command):
    """Maps each flag in the command's help, short or long, to whether it can take a value."""
    rows = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)( \[?[A-Z])?", runtime(*command, "--help").ok(), re.MULTILINE)
    return {flag: bool(value) for *names, value in rows for flag in names if flag}


def test_commands_and_their_flags(old, new):
    old_commands = commands(old)
    assert {("run",), ("policy", "reload"), ("sandbox", "diff"), ("install", "docker")} <= old_commands
    assert flags(old, ["run"]).items() >= {"-b": True, "--detach": False}.items()
    assert not old_commands - commands(new)
    lost = {command: flags(old, command).items() - flags(new, command).items() for command in old_commands}
    assert not {command: names for command, names in lost.items() if names}


def test_flags_that_help_leaves_out(old, new):
    """Engines pass these because runc has them. In the old build's option tables they have no help text."""
    source = "".join(file.read_text() for file in (RELEASED / "source/cmd").rglob("*.c"))
    names = set(re.findall(r'\{"([a-z-]+)", 0, OPTION_\w+, [^,]+, NULL, NULL\}', source))
    lines = [(*command, f"--{name}=1", "--help") for command in commands(old) if len(command) < 2 for name in names]
    accepted = [line for line in lines if old(*line).code == 0]
    assert ("run", "--no-subreaper=1", "--help") in accepted
    assert not [line for line in accepted if new(*line).code != 0]


# Each of these makes a build print one kind of document, and returns it.

def state(host, runtime):
    return runtime.create(host.bundle().set("annotations", {"note": "text"})).state()


def listing(host, runtime):
    container = runtime.create(host.bundle().set("annotations", {"note": "text"}))
    return [entry for entry in json.loads(runtime("list", "--format", "json").ok()) if entry["id"] == container.id]


def ps(host, runtime):
    return runtime.create(host.bundle()).pids()


def oom_event(host, runtime):
    host.set_profile(limits={"memory": "32MiB"})
    container = host.launch(runtime)
    stream = runtime.spawn("events", "--interval", "50ms", container.id).stdout
    assert json.loads(stream.readline())["type"] == "stats"
    assert container.exec("probe", "allocate", 64).code == 137
    container.kill("KILL").ok()
    return [event for event in map(json.loads, stream) if event["type"] == "oom"]


def features(host, runtime):
    return json.loads(runtime("features").ok())


def spec(host, runtime):
    bundle = host.bundle()
    runtime("spec", "--bundle", bundle.path).ok()
    return json.loads((bundle.path / "config.json").read_text())


def error_log(host, runtime):
    file = host.bundle().path / "log.json"
    assert runtime("--log", file, "--log-format", "json", "state", "absent").code == 1
    return parse(file.read_text())


def explain_bundle(host, runtime):
    return runtime.explain(host.bundle())


def explain_refusal(host, runtime):
    report = runtime.explain(host.bundle().without_namespace("pid"))
    assert report["refusals"]
    return report


def denied_container(host, runtime):
    host.set_profile(limits={"timeout": "1h"}, **allowing(WEB))
    container = host.launch(runtime)
    assert (container.sh(seccomp.probe("keyctl")), host.reach(container)) == ("EPERM", {WEB})
    wait_for(lambda: OTHER in container.sh("cat /run/agentrt/denials.jsonl"), "the denied lookup")
    return container


def explain_container(host, runtime):
    return json.loads(runtime("explain", "--json", denied_container(host, runtime).id).ok())


def policy_suggest(host, runtime):
    return json.loads(runtime("policy", "suggest", denied_container(host, runtime).id).ok())


def files_inside(host, runtime):
    container = denied_container(host, runtime)
    readers = {"limits.json": json.loads, "denials.jsonl": parse, "deadline": int}
    return {name: read(container.sh(f"cat /run/agentrt/{name}")) for name, read in readers.items()}


def policy_show(host, runtime):
    host.set_profile(**host.with_credential(methods=["GET"], paths=["/a"], headers=["X-Key"]))
    return json.loads(runtime("policy", "show").ok())


def doctor(host, runtime):
    # Its exit code tells of this host, which may lack something.
    return json.loads(runtime("doctor", "--json").out)


def docker_registration(host, runtime):
    return json.loads(runtime("install", "--dry-run", "--config", host.folder / "daemon.json", "docker").ok())


def sandbox(host, runtime):
    result = runtime("sandbox", "--json", "--", "sh", "-c", "unshare -U true; exit 137")
    outcome = json.loads(result.out)
    assert result.code == 137 and outcome["denials"]
    return outcome


def sandbox_review(host, runtime):
    return json.loads(scenes.make_review(host, runtime, "--json")[2])


def sandbox_diff(host, runtime):
    return json.loads(runtime("sandbox", "diff", "--json", scenes.make_review(host, runtime)[1]).ok())


def sandbox_in_the_log(host, runtime):
    runtime("sandbox", "--allow", WEB, "--", "true").ok()
    return [line for line in parse(runtime("audit", "--json").ok()) if line["event"] == "create"][-1]


def assert_no_key_is_lost(old_document, new_document):
    assert old_document
    assert not sorted(keys(old_document) - keys(new_document))


@pytest.mark.parametrize("document", [
    state, listing, ps, oom_event, features, spec, error_log, explain_bundle, explain_refusal, explain_container,
    policy_suggest, files_inside, policy_show, doctor, docker_registration, sandbox, sandbox_review, sandbox_diff,
    sandbox_in_the_log], ids=lambda document: document.__name__)
def test_json_keys(host, old, new, document):
    assert_no_key_is_lost(document(host, old), document(host, new))


def test_json_keys_of_statistics(host, old, new):
    """Of one frozen container, because a figure that happens to be zero is left out."""
    container = host.launch(old)
    old("pause", container.id).ok()
    assert_no_key_is_lost(*(json.loads(build("events", "--stats", container.id).ok()) for build in (old, new)))


@pytest.mark.parametrize("scene", scenes.AUDIT_SCENES, ids=lambda scene: scene.__name__)
def test_json_keys_of_audit_events(host, old, new, scene):
    def lines_by_event(runtime):
        lines = events(runtime, scene(host, runtime))
        return {name: [line for line in lines if line["event"] == name] for name in {line["event"] for line in lines}}
    assert_no_key_is_lost(lines_by_event(old), lines_by_event(new))
