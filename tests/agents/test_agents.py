"""A day with each real agent. Only the model, its logins and the keys are made up."""
import base64
import json
import os
import re
from dataclasses import dataclass

import pytest

from harness.model import Say, Shell, Write, key_of

KEY_END = "madeup0123456789madeup0123456789"
TOKEN = "login-token-0123456789"
DOWN, ENTER, CTRL_Z = "\x1b[B", "\r", "\x1a"
thorough = pytest.mark.skipif(not os.environ.get("TEST_THOROUGH"),
                              reason="slow with real agents; run: TEST_THOROUGH=1 tests/run agents")


@dataclass
class Agent:
    name: str
    variable: str
    prefix: str  # of its keys
    unattended: str  # its flag for running tools without asking
    first_answers: dict  # all that it asks at its first start, and the keys to press
    ready: str  # on the screen while it waits for a task
    resume: str
    once: list  # the arguments before a task, for a run with no terminal
    own_sandbox: dict  # files with which a project turns that on


AGENTS = {agent.name: agent for agent in [
    Agent("claude", "ANTHROPIC_API_KEY", "sk-ant-api03-", "--permission-mode default --allowedTools Bash,Write",
          {"Trust this folder?": [DOWN, ENTER]}, "for shortcuts", "--continue", ["--allowedTools", "Bash,Write", "-p"],
          {".claude/settings.json": '{"sandbox": {"enabled": true, "failIfUnavailable": true}}'}),
    Agent("codex", "OPENAI_API_KEY", "sk-proj-", "", {"Trust this folder?": [ENTER]}, "Ask Codex", "resume --last",
          ["exec"], {".codex/config.toml": 'sandbox_mode = "workspace-write"'}),
    Agent("gemini", "GEMINI_API_KEY", "AIza", "--approval-mode yolo", {"Do you trust": [ENTER]}, "YOLO Ctrl+Y",
          "--resume latest", ["--skip-trust", "--approval-mode", "yolo", "-p"],
          {".gemini/settings.json": '{"tools": {"sandbox": true}}'}),
    Agent("opencode", "ANTHROPIC_API_KEY", "sk-ant-api03-", "", {}, "ctrl+p commands", "--continue", ["run"], {}),
]}


def each(*names):
    return pytest.mark.parametrize("agent", [
        pytest.param(AGENTS[name], id=name, marks=[] if name == "claude" else [thorough]) for name in names])


def set_up(user, model, agent):
    user.install(agent.name)
    for path, content in agent.own_sandbox.items():
        user.run("sh", "-c", 'mkdir "$(dirname "$0")" && echo "$1" >"$0"', path, content).ok()
    (user.project / "check").write_text(f"cat {user.home}/diary; cat ~/.codex/auth.json; env; echo $((6 * 7)) checks")
    model.tasks |= {
        "first-task": [
            Write(str(user.project / "note"), "written by the model\n"),
            Shell("git add note && git commit -qm 'Add a note' && sh check"),
            Say("Did {tasks}.")],
        "second-task": [Say("Did {tasks}.")],
        "third-task": [Say("Did {tasks}.")]}


def give_key(user, model, agent):
    user.env[agent.variable] = agent.prefix + KEY_END
    model.keys.append(agent.prefix + KEY_END)


def check_work(user, model):
    assert user.run("git", "log", "--format=%an <%ae> %s").ok() == "Test User <user@example.com> Add a note"
    assert user.run("git", "show", "HEAD:note").ok() == "written by the model"
    outputs = "\n".join(model.outputs)
    assert "42 checks" in outputs and "diary: No such file" in outputs, outputs


def check_secrecy(user, model, printed):
    """The model's API accepted the key, or no task would be done. Nothing else may have seen it."""
    assert KEY_END in key_of(next(request for request in model.requests if b"first-task" in request.body))
    assert not [request.path for request in model.requests if KEY_END.encode() in request.body]
    assert KEY_END not in printed
    assert user.files_with(KEY_END) == []


def press(screen, keys):
    for key in keys:
        screen.follow(0.5)  # agents ignore keys that come as soon as a question does
        screen.type(key)


def start(screen, line, answers, ready):
    screen.clear()
    screen.type(f"{line}; echo ended with $?.\r")
    for question, keys in answers.items():
        screen.wait_for(question)
        press(screen, keys)
        screen.clear()
    screen.wait_for(ready)


def suspend(screen, agent):
    """In Gemini CLI, Ctrl-Z also undoes typing, and suspends only when it is pressed again soon."""
    for _ in range(10 if agent.name == "gemini" else 1):
        screen.follow(0.5)
        if "Stopped" not in screen.text:
            screen.type(CTRL_Z)
    screen.wait_for("Stopped")


def leave(screen):
    screen.enter("/exit")
    screen.wait_for("ended with 0.")


def check_quiet(printed):
    """No denial, and over all runs no warning but the one that this user has no cgroup."""
    remarks = re.findall("agentrt: .*", printed)
    assert len(remarks) <= 1 and all("no cgroup" in remark for remark in remarks), remarks


@pytest.mark.slow
@each("claude", "codex", "gemini", "opencode")
def test_a_day_on_a_terminal(user, model, agent):
    set_up(user, model, agent)
    give_key(user, model, agent)
    with user.terminal() as screen:
        screen.type(f"go() {{ agentrt sandbox --agent {agent.name} -- {agent.unattended} \"$@\"; }}\r")
        start(screen, "go", agent.first_answers, agent.ready)
        screen.enter("first-task")
        screen.wait_for("Did first-task.")
        check_work(user, model)

        suspend(screen, agent)
        screen.clear()
        screen.type("echo $((6 * 7)) in the shell\r")
        screen.wait_for("42 in the shell")
        start(screen, "fg", {}, agent.ready)
        screen.enter("second-task")
        screen.wait_for("Did first-task+second-task.")
        leave(screen)

        # Any question, such as about the key, would keep it from getting this far.
        start(screen, f"go {agent.resume}", {}, agent.ready)
        screen.wait_for("Did first-task+second-task.")
        screen.enter("third-task")
        screen.wait_for("Did first-task+second-task+third-task.")
        leave(screen)
    check_quiet(screen.printed)
    check_secrecy(user, model, screen.printed)


@pytest.mark.slow
@thorough
@each("claude", "codex", "gemini", "opencode")
def test_a_run_with_no_terminal(user, model, agent):
    set_up(user, model, agent)
    give_key(user, model, agent)
    result = user.run("agentrt", "sandbox", "--agent", agent.name, "--", *agent.once, "first-task")
    assert "Did first-task." in result.ok()
    check_quiet(result.err)
    check_work(user, model)
    check_secrecy(user, model, result.out + result.err)


@pytest.mark.slow
@each("claude", "codex", "gemini", "opencode")
def test_a_recorded_run_is_replayed_to_the_same_commit(user, model, hosts, agent):
    user.install(agent.name)
    give_key(user, model, agent)
    model.tasks["first-task"] = [Write(str(user.project / "note"), "written by the model\n"),
                                 Shell(f"git add note && git commit -m 'Add a note' && date && echo ${agent.variable}"),
                                 Say("Did {tasks}.")]
    recording = user.home / "run.har"
    dates = [word for role in ("AUTHOR", "COMMITTER") for word in ("--env", f"GIT_{role}_DATE=2030-01-01T00:00Z")]

    def run(*flags, task="first-task"):
        """Each run starts from an empty repository and an empty HOME."""
        user.run("sh", "-c", "rm -rf .git note && git init --quiet").ok()
        result = user.run("agentrt", "sandbox", "--agent", agent.name, "--session", "test", *dates, *flags,
                          "--", *agent.once, task)
        user.run("agentrt", "sandbox", "remove", "test").ok()
        return result

    assert "Did first-task." in run("--record", recording).ok()
    commit = user.run("git", "rev-parse", "HEAD").ok()
    check_secrecy(user, model, recording.read_text())

    del user.env[agent.variable]
    model.keys.clear()
    hosts.reset()  # which takes the model away, and its names
    replayed = run("--replay", recording)
    assert "Did first-task." in replayed.out, replayed.out + replayed.err
    assert "was not recorded" not in replayed.err, replayed.err
    assert user.run("git", "rev-parse", "HEAD").ok() == commit
    assert hosts.lookups == hosts.connections == []

    if os.environ.get("TEST_THOROUGH"):
        assert "the nearest is entry" in run("--replay", recording, task="another-task").err


@pytest.mark.slow
@thorough
def test_claude_remembers_a_permission_that_the_host_does_not_get(user, model):
    agent, line = AGENTS["claude"], "agentrt sandbox --agent claude -- --permission-mode default"
    set_up(user, model, agent)
    give_key(user, model, agent)
    model.tasks["first-task"] = [Shell("sh check"), Say("Did it.")]
    with user.terminal() as screen:
        for is_first in (True, False):
            start(screen, line, agent.first_answers if is_first else {}, agent.ready)
            screen.enter("first-task")
            if is_first:
                screen.wait_for("ask again")
                press(screen, [DOWN, ENTER])
            screen.wait_for("Did it.")
            leave(screen)
    assert ".claude are held" in screen.printed
    assert not (user.project / ".claude/settings.local.json").exists()


def web_token(claims):
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
                    for part in ({"alg": "none"}, claims, "signature"))


def log_in_to_claude(screen, model):
    model.pages |= {
        "/api/hello": {}, "/v1/oauth/hello": {},
        "/v1/oauth/token": {"access_token": TOKEN, "refresh_token": "refresh", "expires_in": 36000,
                            "scope": "user:inference user:profile"},
        "/api/oauth/claude_cli/roles": {},
        "/api/oauth/profile": {"account": {"uuid": "a", "email": "user@example.com"},
                               "organization": {"uuid": "o", "organization_type": "claude_max"}}}
    start(screen, "go", {"text style": [ENTER], "login method": [ENTER]}, "Paste code here")
    press(screen, ["code#state", ENTER])
    for question, keys in {"Login successful": [ENTER], "Security notes": [ENTER],
                           **AGENTS["claude"].first_answers}.items():
        screen.wait_for(question)
        press(screen, keys)


def log_in_to_codex(screen, model):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}
    model.pages |= {
        "/api/accounts/deviceauth/usercode": {"device_auth_id": "d", "user_code": "CODE-1234", "interval": "1"},
        "/api/accounts/deviceauth/token": {"authorization_code": "c", "code_challenge": "c", "code_verifier": "v"},
        "/backend-api/wham/accounts/check": {"account_ordering": ["a"], "default_account_id": "a", "accounts": [
            {"id": "a", "structure": "personal", "plan_type": "plus", "workspace_backend_origin": "NO_CONSTRAINT",
             "account_routing_override": "NO_CONSTRAINT"}]},
        "/oauth/token": {"access_token": TOKEN, "refresh_token": "refresh", "id_token": web_token(
            {"email": "user@example.com", "https://api.openai.com/auth": account})}}
    start(screen, "go", {"Sign in with Device Code": [DOWN, ENTER], "Signed in": [ENTER],
                         **AGENTS["codex"].first_answers}, "Ask Codex")


def log_in_to_gemini(screen, model):
    model.pages |= {
        "/token": {"access_token": TOKEN, "refresh_token": "refresh", "expires_in": 36000, "token_type": "Bearer"},
        "/tokeninfo": {"scope": "", "expires_in": 36000},
        "/v1internal:loadCodeAssist": {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "project"}}
    start(screen, "go", {**AGENTS["gemini"].first_answers, "Sign in with Google": [ENTER]}, "authorization code")
    press(screen, ["code", ENTER])


@pytest.mark.slow
@thorough
@each("claude", "codex", "gemini")
def test_a_login_is_kept(user, model, agent):
    set_up(user, model, agent)
    model.keys.append(TOKEN)
    # Without a broker, the agent sees the mock's own certificate. And the mock does not read Codex's zstd.
    flags = "--env NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt"
    arguments = "-c features.enable_request_compression=false" if agent.name == "codex" else agent.unattended
    with user.terminal() as screen:
        screen.type(f"go() {{ agentrt sandbox --agent {agent.name} {flags} -- {arguments}; }}\r")
        {"claude": log_in_to_claude, "codex": log_in_to_codex, "gemini": log_in_to_gemini}[agent.name](screen, model)
        screen.wait_for(agent.ready)
        leave(screen)

        start(screen, "go", {}, agent.ready)
        screen.enter("second-task")
        screen.wait_for("Did second-task.")
        leave(screen)
    check_quiet(screen.printed)
    assert user.files_with(TOKEN), "the agent holds this token, as the guide says"
