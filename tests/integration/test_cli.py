"""Help, version, spec, and how errors reach stderr and the log."""
import json
import re
from datetime import datetime

import pytest

pytestmark = pytest.mark.unprivileged

FLAGS = {
    "create": "--bundle --console-socket --pid-file --no-new-keyring --preserve-fds",
    "start": "",
    "state": "",
    "kill": "--all",
    "delete": "--force",
    "run": "--bundle --console-socket --detach --pid-file --preserve-fds --keep",
    "exec": "--console-socket --cwd --env --tty --user --additional-gids --process --detach --pid-file "
            "--no-new-privs --cap --preserve-fds",
    "ps": "--format",
    "list": "--format --quiet",
    "spec": "--bundle",
}


def test_help_lists_every_verb_and_global_flag(runtime):
    text = runtime("--help").ok()
    for word in [*FLAGS, "--root", "--log", "--log-format", "--debug", "--version"]:
        assert re.search(rf"(?<![\w-]){word}(?![\w-])", text), word


@pytest.mark.parametrize("verb", FLAGS)
def test_verb_help_lists_its_flags(runtime, verb):
    text = runtime(verb, "--help").ok()
    for word in [verb, *FLAGS[verb].split()]:
        assert word in text


def test_help_as_a_verb(runtime):
    assert runtime("help", "kill").ok() == runtime("kill", "--help").ok()


@pytest.mark.parametrize("flag", ["--version", "-v"])
def test_version_has_the_lines_that_engines_parse(runtime, flag):
    text = runtime(flag).ok()
    assert re.match(r"\S+ version \d+\.\d+", text)
    assert re.search(r"^spec: 1\.", text, re.MULTILINE)


@pytest.mark.parametrize("args, phrase", [
    (["frobnicate"], "frobnicate"),
    (["--frobnicate", "list"], "frobnicate"),
    (["list", "--frobnicate"], "frobnicate"),
    (["create", "--bundle"], "bundle"),
    (["--log-format", "xml", "list"], "xml"),
    (["--rootless", "maybe", "list"], "maybe"),
    (["--debug=maybe", "list"], "maybe"),
    (["--log", "/proc/absent/log", "list"], "/proc/absent/log"),
    (["list", "--format", "xml"], "format"),
    (["state", "one", "two"], "state"),
    *[([verb], verb) for verb in ("create", "start", "state", "kill", "delete", "run", "exec", "ps")],
])
def test_usage_error(runtime, args, phrase):
    runtime(*args).error(phrase)


@pytest.mark.parametrize("args", ["state X", "start X", "kill X 9", "delete X", "exec X true", "ps X"])
def test_unknown_container(runtime, args):
    result = runtime(*args.split())
    result.error("does not exist")
    assert result.code == (255 if args.startswith("exec") else 1)
    assert result.out == ""


def test_forced_delete_of_an_unknown_container_succeeds(runtime):
    result = runtime("delete", "--force", "X")
    assert (result.code, result.err) == (0, "")


def test_empty_list(runtime):
    assert runtime("list").ok().split() == ["ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER"]
    assert runtime("list", "--quiet").ok() == ""
    assert not json.loads(runtime("list", "--format=json").ok())


def test_json_log_gets_the_error_too(runtime, tmp):
    log = tmp / "log.json"
    message = runtime("--log", log, "--log-format", "json", "state", "X").error("does not exist")
    [entry] = map(json.loads, log.read_text().splitlines())
    assert entry["level"] == "error"
    assert "does not exist" in entry["msg"] and message.endswith(entry["msg"])
    assert datetime.strptime(re.sub(r"\.\d+", "", entry["time"]), "%Y-%m-%dT%H:%M:%S%z")


def test_log_is_appended_to(runtime, tmp):
    log = tmp / "log"
    for _ in range(2):
        runtime(f"--log={log}", "state", "X").error("does not exist")
    assert ["does not exist" in line for line in log.read_text().splitlines()] == [True, True]


def test_json_log_escapes_its_message(runtime, tmp):
    log = tmp / "log.json"
    runtime("--log", log, "--log-format=json", "create", "--bundle", tmp / 'a"b\\c', "X").error('a"b')
    assert 'a"b\\c' in json.loads(log.read_text())["msg"]


def test_spec_writes_a_config_but_never_over_one(runtime, tmp):
    runtime("spec", cwd=tmp).ok()
    config = json.loads((tmp / "config.json").read_text())
    assert config["root"]["path"] == "rootfs"
    assert config["process"]["args"] == ["sh"]

    (tmp / "config.json").write_text("mine")
    runtime("spec", "--bundle", tmp).error("exists")
    assert (tmp / "config.json").read_text() == "mine"


def test_policy_accepts_the_config_from_spec(agentrt, tmp):
    agentrt("spec", "--bundle", tmp).ok()
    assert json.loads(agentrt("explain", "--json", "--bundle", tmp).ok())["verdict"] == "run"


@pytest.mark.parametrize("flag", ["--policy", "--profile"])
def test_empty_choice_of_policy_is_not_the_default(agentrt, flag):
    """As from a script whose variable is unset."""
    agentrt(flag, "", "policy", "show").error(flag, "empty")


def test_global_flag_after_the_command(agentrt):
    agentrt("run", "--profile", "dev", "box").error("--profile", "before the command")


@pytest.mark.parametrize("line, phrase", [
    ("list --jsno", "did you mean --json?"),
    ("sandbox -p 80 -- true", "did you mean --publish?"),
    ("sandbox diff --frobnicate", "sandbox diff: unknown flag --frobnicate; --help lists the flags"),
    ("policy chek", 'did you mean "check"?'),
    ("frobnicate", "--help lists the commands"),
])
def test_a_slip_gets_a_hint(agentrt, line, phrase):
    agentrt(*line.split()).error(phrase)


def test_help_for_a_subcommand_runs_nothing(agentrt):
    assert "Usage: agentrt sandbox diff" in agentrt("help", "sandbox", "diff").ok()
    assert agentrt("help", "sandbox", "--", "echo").ok() == agentrt("sandbox", "--help").ok()
