"""`sandbox --agent`, with scripts in the agents' places. The `agents` lane runs the real ones."""
import json
import os
import shutil
import subprocess

import jsonschema
import pytest

from harness import lane
from harness.policy import write_policy
from harness.service import HOST, SECRET, Service

BUILTIN = ["claude", "codex", "gemini", "opencode"]
RUN_LAST_ARGUMENT = 'eval "last=\\${$#}"; eval "$last"\n'
unprivileged = pytest.mark.unprivileged


class Caller:
    """Someone in their project, who has nothing in their environment but what a test puts there."""

    def __init__(self, sandbox, home, workspace):
        self.sandbox, self.home, self.workspace = sandbox, home, workspace
        self.env = {"HOME": str(home), "PATH": f"{home}/.local/bin:/usr/bin:/bin"}

    def write(self, path, content, link=None):
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        file.chmod(0o755)
        if link:
            (self.home / link).parent.mkdir(parents=True, exist_ok=True)
            (self.home / link).symlink_to(os.path.relpath(file, (self.home / link).parent))
        subprocess.check_call(["chown", "-Rh", f"--reference={self.home}", self.home / path.split("/")[0]])
        return file

    def install(self, name="claude"):
        """As Claude Code's own installer does."""
        return self.write(f".local/share/{name}/versions/1", "#!/bin/sh\n" + RUN_LAST_ARGUMENT, f".local/bin/{name}")

    def use_policy(self, **members):
        self.sandbox.runtime.flags = ["--policy", write_policy(self.home.parent, members)]

    def __call__(self, *args, cwd=None):
        return self.sandbox(*args, cwd=cwd or self.workspace, env=self.env)

    def run(self, script, *flags, agent="claude", **options):
        return self("--agent", agent, *flags, "--", script, **options)


@pytest.fixture
def caller(sandbox, session, home, workspace):
    return Caller(sandbox, home, workspace)


@pytest.fixture
def root(root_sandbox, home, workspace):
    """For what does not depend on who calls."""
    yield Caller(root_sandbox, home, workspace)
    for entry in json.loads(root_sandbox("list", "--json").out or "[]"):
        root_sandbox("remove", entry["name"]).ok()


def shown(agentrt, name):
    return json.loads(agentrt("policy", "show", "--agent", name).ok())


@unprivileged
@pytest.mark.parametrize("name", BUILTIN)
def test_a_shown_preset_can_be_pasted_back(agentrt, tmp, name):
    preset = shown(agentrt, name)
    assert preset["program"] == name and preset["hosts"] and preset["keys"]
    schema = json.loads((lane.TESTS.parent / "specs/policy.schema.json").read_text())
    jsonschema.validate({"version": 1, "agents": {"copy": preset}}, schema)
    agentrt.flags = ["--policy", write_policy(tmp, {"agents": {"copy": preset}})]
    assert shown(agentrt, "copy") == preset


@unprivileged
def test_presets_inherit_as_profiles_do(agentrt, tmp):
    builtin = shown(agentrt, "claude")
    agentrt.flags = ["--policy", write_policy(tmp, {"hostGroups": {"ours": ["a.example", "b.example"]}, "agents": {
        "claude": {"env": {"DISABLE_AUTOUPDATER": "0", "MORE": "1"}, "limits": {"pids": 99}},
        "work": {"extends": "claude", "hosts": ["@ours"]}}})]
    assert shown(agentrt, "claude") == {**builtin, "env": {**builtin["env"], "DISABLE_AUTOUPDATER": "0", "MORE": "1"},
                                        "limits": {**builtin["limits"], "pids": 99}}
    assert shown(agentrt, "work") == {**builtin, "hosts": ["a.example", "b.example"]}


@unprivileged
@pytest.mark.parametrize("preset, phrase", [
    ({}, "program: missing"),
    ({"program": "tool --yes"}, "with no arguments"),
    ({"program": "bin/tool"}, "an absolute path"),
    ({"extends": "cluade"}, "expected one of claude, codex"),
    ({"program": "tool", "host": []}, 'did you mean "hosts"'),
    ({"program": "tool", "hosts": ["*"]}, "hosts[0]"),
    ({"program": "tool", "hosts": ["@ours"]}, 'no "ours" in hostGroups'),
    ({"program": "tool", "quietHosts": ["*.example.com"]}, "one host's name"),
    ({"program": "tool", "profile": "deb"}, 'did you mean "dev"'),
    ({"program": "tool", "env": {"A=B": "1"}}, "the name of a variable"),
    ({"program": "tool", "keys": [{"env": "KEY", "hosts": []}]}, "KEY has no hosts"),
    ({"program": "tool", "keys": [{"env": "KEY", "hosts": [HOST]}] * 2}, "KEY is there twice"),
    ({"extends": "claude", "passEnv": ["ANTHROPIC_API_KEY"]}, "in env or passEnv too"),
])
def test_a_mistake_in_a_preset_is_located(agentrt, tmp, preset, phrase):
    agentrt("policy", "check", write_policy(tmp, {"agents": {"mine": preset}})).error("line 1", "agents.mine", phrase)


@unprivileged
def test_wrong_names(agentrt, tmp):
    agentrt("policy", "show", "--agent", "cluade").error('did you mean "claude"')
    agentrt("policy", "show", "dev", "--agent", "claude").error("not both")
    agentrt("policy", "check", write_policy(tmp, {"agents": {"../x": {"program": "x"}}})).error("an agent's name")


def test_the_install_is_read_only_and_the_rest_of_home_hidden(caller, home, workspace):
    program = caller.install()
    caller.write(".local/bin/private-script", "secret")
    caller.write("diary", "secret")
    assert caller.run(f'pwd; touch new; echo "$1"; ! echo >>$0; cd {home}; find . -type f | sort').ok().split() == [
        str(workspace), "--settings", "./.local/share/claude/versions/1", "./project/new"]
    assert program.read_text().endswith(RUN_LAST_ARGUMENT)


def test_an_npm_package_gets_its_interpreter_and_dependencies(caller, home):
    nvm = ".nvm/versions/node/v22"
    shutil.copy("/bin/sh", caller.write(f"{nvm}/bin/node", ""))
    caller.write(f"{nvm}/lib/node_modules/npm/cli.js", "#!/bin/sh\necho npm", link=f"{nvm}/bin/npm")
    caller.write(f"{nvm}/etc/npmrc", "a token")
    caller.write(".npm-global/lib/node_modules/dependency/index.js", "")
    caller.write(".npm-global/lib/node_modules/@maker/codex/bin/codex.js", "#!/usr/bin/env -S node -e\n"
                 + RUN_LAST_ARGUMENT, link=".npm-global/bin/codex")
    (home / "current").symlink_to(home / nvm)  # as fnm has it
    caller.env["PATH"] = f"{home}/.npm-global/bin:{home}/current/bin:/usr/bin:/bin"
    assert caller.run(f"npm; cd {home}; find . -type f | sort", agent="codex").ok().split() == [
        "npm", "./.npm-global/lib/node_modules/@maker/codex/bin/codex.js",
        "./.npm-global/lib/node_modules/dependency/index.js",
        f"./{nvm}/bin/node", f"./{nvm}/lib/node_modules/npm/cli.js"]


def test_pnpm_and_python_installs(root, home):
    root.write("pnpm/global/.pnpm/a@1/node_modules/a/cli.js", "#!/bin/sh\n" + RUN_LAST_ARGUMENT)
    root.write("pnpm/global/.pnpm/b@1/node_modules/b/index.js", "b")
    root.write("pnpm/gemini", '#!/bin/sh\nexec "$basedir/node" "$basedir/global/.pnpm/a@1/node_modules/a/cli.js" "$@"')
    root.env["PATH"] += f":{home}/pnpm"
    assert root.run(f"cat {home}/pnpm/global/.pnpm/b@1/node_modules/b/index.js", agent="gemini").ok() == "b"

    root.write("venv/pyvenv.cfg", "settings")
    shutil.copy("/bin/sh", root.write("python/bin/python3.13", "", link="venv/bin/python"))
    root.write("venv/bin/tool", f"#!{home}/venv/bin/python\n" + RUN_LAST_ARGUMENT, link=".local/bin/tool")
    root.use_policy(agents={"mine": {"program": "tool"}})
    assert root.run(f"cat {home}/venv/pyvenv.cfg", agent="mine").ok() == "settings"


def test_what_cannot_be_run_is_explained(root, home):
    root.run("true", agent="cluade").error('no agent "cluade"', 'did you mean "claude"')
    root("--agent", "claude", "--resume").error("unknown flag --resume", "the agent's own flags after --")
    root().error("give a command", "--agent")
    root.env["PATH"] = f"{home}/.local/bin:{home}/mise/shims"
    root.run("true").error("claude is not on your PATH")
    root.write("mise/shims/claude", "#!/bin/sh\n")
    root.run("true").error("shims/claude is a version manager's shim")
    root.write(".local/bin/claude", "#!/usr/bin/env node\n")
    root.run("true").error("the interpreter of", "node is not on your PATH")
    assert root.sandbox.sessions() == {}


def test_the_workload_cannot_choose_what_its_next_run_shows(root, home, workspace):
    """Many put a project's own programs first on PATH."""
    root.install()
    diary = root.write("diary", "#!/bin/sh\necho private")
    root.env["PATH"] = f"{workspace}/bin:bin:" + root.env["PATH"]
    root.run(f"mkdir bin; ln -s {diary} bin/claude").ok()
    root.run(f"printf '#!/bin/sh\\ntouch {home}/ran' >bin/git; chmod +x bin/git").ok()
    assert root.run(f"test -e {diary} || echo hidden").ok() == "hidden"
    assert not (home / "ran").exists()
    (home / ".local/bin/claude").unlink()
    root.run("true").error("bin/claude is in a directory that the agent can change")


def test_nothing_that_a_workload_wrote_runs_on_the_host(root, home, workspace):
    """Git is asked for the caller's name. Here the next workspace lies within the first."""
    root.install()
    root.write(".gitconfig", "[user]\nname = Me\n")
    root.run(f"mkdir bin inner; printf '#!/bin/sh\\ntouch {home}/ran' >bin/git; chmod +x bin/git").ok()
    root.env |= {"PATH": f"{workspace}/bin:" + root.env["PATH"], "GIT_TRACE": f"{home}/ran"}
    name = root.run("git config user.name", cwd=workspace / "inner")
    assert not (home / "ran").exists() and name.ok() == "Me"


def test_a_bin_that_is_a_symlink_is_no_install(root, home):
    root.write("dotfiles/bin/claude", "#!/bin/sh\n" + RUN_LAST_ARGUMENT)
    root.write("dotfiles/bin/private-script", "secret")
    root.write("dotfiles/lib/tokens.sh", "secret")
    (home / "bin").symlink_to("dotfiles/bin")
    root.env["PATH"] += f":{home}/bin"
    assert root.run(f"cd {home}; find . -type f").ok() == "./dotfiles/bin/claude"


def test_the_home_directory_is_no_project(root, home):
    root.install()
    for place in home, home.parent:
        root.run("true", cwd=place).error("all of your home directory", "change to a project's")


def test_each_agent_and_project_has_its_own_session(caller, home, workspace):
    old = caller.install()
    caller.install("opencode")
    subprocess.check_call(["install", "-d", "-o", str(home.stat().st_uid), workspace / ".git", workspace / "deep",
                           home / "other", home / "other/project"])
    count = "echo >>~/runs; wc -l <~/runs"
    assert caller.run(count).ok() == "1"
    assert caller.run(count, agent="opencode").ok() == "1"
    assert caller.run(count, cwd=home / "other/project").ok() == "1"

    # An update moves the install.
    (home / ".local/bin/claude").unlink()
    caller.write(".local/share/claude/versions/2", old.read_text(), link=".local/bin/claude")
    old.unlink()
    assert caller.run(count, cwd=workspace / "deep").ok() == "2"

    assert caller.run(count, "--session", "named").ok() == "1"
    assert caller("--session", "named", "--", "sh", "-c", f"{count}; echo $DISABLE_AUTOUPDATER").ok() == "2\n1"


def test_the_callers_git_identity_and_no_other_setting(caller, home, workspace):
    caller.install()
    caller.write(".gitconfig", f'[user]\nname = Private\nemail = home@example.com\n[http]\nextraHeader = a token\n'
                               f'[includeIf "gitdir:{workspace}/"]\npath = work\n')
    caller.write("work", '[user]\nname = "Zoë \\"Z\\" O\'Neil; #1"\n')
    caller.run("git init -q").ok()
    if not caller.sandbox.runtime.launcher:
        caller.env["SUDO_UID"] = str(home.stat().st_uid)  # or Git would not read another user's repository
    assert caller.run("git commit -qm a --allow-empty; git log --format='%an <%ae>'; ! git config http.extraHeader"
                      ).ok() == 'Zoë "Z" O\'Neil; #1 <home@example.com>'


def test_a_key_is_brokered_only_while_the_caller_has_it(caller, hosts, host_mount):
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    Service(hosts).demand_secret()
    caller.install("tool")
    caller.use_policy(profiles={"default": {"network": {"caFile": str(hosts.certificate)}}},
                      agents={"mine": {"program": "tool", "keys": [{"env": "KEY", "hosts": [HOST]}]}})
    caller.env |= {"KEY": SECRET, "OTHER_KEY": SECRET}
    ask = f'curl -sS -H "Authorization: Bearer $KEY" https://{HOST}/; env'
    output = caller.run(ask, agent="mine").ok()
    assert output.startswith("welcome") and "KEY=agentrt_" in output and SECRET not in output
    del caller.env["KEY"]
    result = caller.run("echo ${KEY-none}", agent="mine")
    assert result.ok() == "none" and "KEY" not in result.err


def test_the_environment_cannot_choose_where_a_key_goes(root):
    root.install()
    root.env |= {"ANTHROPIC_API_KEY": SECRET, "ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}
    root.run("true").ok()
    root.env["ANTHROPIC_BASE_URL"] = "https://me:password@gateway.example.com:8443/v1"
    flags = "--env ANTHROPIC_BASE_URL --secret ANTHROPIC_API_KEY@gateway.example.com:8443"
    assert "password" not in root.run("true").error(flags)
    assert "agentrt_" in root.run("echo $ANTHROPIC_API_KEY", *flags.split()).ok()
    assert "gateway" in root.run("echo $ANTHROPIC_BASE_URL").ok(), "the session keeps those flags"


def test_a_gateway_in_a_flag_or_a_preset_keeps_its_key_from_the_maker_too(root):
    root.install()
    root.env["ANTHROPIC_API_KEY"] = SECRET
    advice = "add --secret ANTHROPIC_API_KEY@gateway.example.com,"
    root.run("true", "--env", "ANTHROPIC_BASE_URL=https://gateway.example.com").error(advice)
    root.use_policy(agents={"claude": {"env": {"ANTHROPIC_BASE_URL": "https://gateway.example.com"}}})
    root.run("true").error(advice)
    root.run("true", "--env", "ANTHROPIC_BASE_URL=https://api.anthropic.com").ok()
    root.run("true", "--env", "ANTHROPIC_BASE_URL=https://api.anthropic.com:443/").ok()


@pytest.mark.parametrize("host, flag", [("localhost:11434", "--host-port 11434"),
                                        ("gateway.example.com:4000", "--allow gateway.example.com:4000")])
def test_a_server_that_the_broker_cannot_serve_gets_other_advice(root, host, flag):
    root.install()
    root.env |= {"ANTHROPIC_AUTH_TOKEN": "local", "ANTHROPIC_BASE_URL": f"http://{host}"}
    flags = f"--env ANTHROPIC_BASE_URL {flag} --env ANTHROPIC_AUTH_TOKEN"
    root.run("true").error(flags, "lets the agent read it")
    assert root.run("echo $ANTHROPIC_AUTH_TOKEN", *flags.split()).ok() == "local"


def test_codex_keeps_a_login_while_a_key_is_in_use(root):
    root.install("codex")
    root.run("mkdir ~/.codex; echo login >~/.codex/auth.json", agent="codex").ok()
    root.env["OPENAI_API_KEY"] = SECRET
    for _ in range(2):
        assert "agentrt_" in json.loads(root.run("cat ~/.codex/auth.json", agent="codex").ok())["OPENAI_API_KEY"]
    del root.env["OPENAI_API_KEY"]
    assert root.run("cat ~/.codex/auth.json", agent="codex").ok() == "login"


def test_a_second_terminal_joins(root):
    root.install()
    root.env["ANTHROPIC_API_KEY"] = SECRET
    placeholder = root.run("touch /tmp/first; echo $ANTHROPIC_API_KEY", "--keep").ok()
    assert root.run("test -e /tmp/first && echo $ANTHROPIC_API_KEY").ok() == placeholder
    root.env["ANTHROPIC_AUTH_TOKEN"] = SECRET
    root.run("true").error("was started without ANTHROPIC_AUTH_TOKEN")


def test_an_image_may_have_the_agent(root, bundle):
    (bundle.rootfs / "bin/tool").write_text("#!/bin/sh\necho from the image $1")
    (bundle.rootfs / "bin/tool").chmod(0o755)
    root.use_policy(agents={"mine": {"program": "tool"}})
    assert root.run("a", "--rootfs", bundle.rootfs, agent="mine").ok() == "from the image a"
    root.install("tool")
    assert root.run("echo from the host", agent="mine").ok() == "from the host"


def test_a_file_of_the_callers_in_the_agents_home(caller):
    """As in the guide. The agent must still be able to write beside it."""
    caller.install()
    file = caller.write(".claude/CLAUDE.md", "instructions")
    script = "touch ~/.claude/history && cat ~/.claude/CLAUDE.md"
    assert caller.run(script, "--ro", f"{file}:/home/agent/.claude/CLAUDE.md").ok() == "instructions"
    assert caller.run(script).ok() == "instructions"
    assert caller.run("cat ~/.claude/CLAUDE.md; ls ~/.claude/history", "--reset").ok() == "/home/agent/.claude/history"


def test_flags_win_over_the_preset(root):
    root.install()
    root.env |= {"ANTHROPIC_MODEL": "callers", "COLORTERM": "truecolor"}
    assert root.run("echo $DISABLE_AUTOUPDATER $ANTHROPIC_MODEL $COLORTERM", "--env", "DISABLE_AUTOUPDATER=0",
                    "--env", "ANTHROPIC_MODEL=flag").ok() == "0 flag truecolor"


@pytest.mark.parametrize("policy, flags, expected", [
    ({}, [], (8192, None, 8192, 4096)),
    ({}, ["--memory", "2GiB", "--cpus", "1"], (2048, 1000, 8192, 4096)),
    ({}, ["--profile", "strict"], (384, 500, 64, 384)),
    ({"agents": {"claude": {"profile": "strict"}}}, [], (384, 500, 64, 384)),
    ({"profiles": {"default": {"limits": {"memory": "2GiB", "pids": 99}, "scratch": {"size": "64MiB"}}},
      "agents": {"claude": {"limits": {"pids": 500}}}}, [], (2048, None, 500, 64)),
])
def test_limits(root, policy, flags, expected):
    root.install()
    root.use_policy(**policy)
    limits, _, scratch = root.run("cat /run/agentrt/limits.json; df -m --output=size /tmp | tail -1",
                                  *flags).ok().rpartition("\n")
    limits = json.loads(limits)
    assert (limits["memoryBytes"] >> 20, limits["milliCpus"], limits["pids"], int(scratch)) == expected


def test_a_quiet_host_is_denied_and_logged_but_not_reported(root):
    root.install("tool")
    root.use_policy(agents={"mine": {"program": "tool", "quietHosts": ["news.example.com"]}})
    script = "getent hosts news.example.com || getent hosts other.example.com || echo neither"
    result = root.run(script, agent="mine")
    assert result.ok() == "neither" and "other.example.com denied" in result.err and "news" not in result.err
    assert "news.example.com" in root.run(script, "--json", agent="mine").ok()


def test_a_sandbox_inside_is_not_sent_to_nested(root):
    """That group has no `mount`, so bubblewrap would fail one step later."""
    shutil.copy("/usr/bin/unshare", root.workspace / "bwrap")
    outcome = json.loads(root("--here", "--json", "--", "./bwrap", "-U", "true").out)
    assert "turn those off, as sandbox --agent does" in outcome["denials"][0]["explanation"]
    suggestion = root.sandbox.runtime("policy", "suggest", outcome["denials"][0]["id"])
    assert "nested" not in suggestion.ok() and "left out: unshare denied to bwrap" in suggestion.err


def test_the_agents_name_stands_for_its_session(caller):
    caller.install()
    caller("remove", "--agent", "claude").error("claude has no session for", str(caller.workspace))
    caller.run("echo mine >~/note; echo left >/tmp/note", "--keep").ok()
    assert caller("--agent", "claude", "--exec", "--", "cat", "/tmp/note").ok() == "left"
    caller("stop", "--agent", "claude", "other").error("either a name or --agent")
    caller("stop").error("either a name or --agent")
    assert json.loads(caller("stop", "--agent", "claude", "--json").ok())["wasRunning"]
    caller("remove", "--agent", "claude").ok()
    assert caller.sandbox.sessions() == {}


def test_the_rest_of_a_review_is_dropped_and_the_session_stays(caller):
    caller.install()
    caller.run("touch good bad; echo login >~/token", "--review", "--env", "A=stored", "--keep").ok()
    caller("discard", "--agent", "claude").error("is running")
    caller("stop", "--agent", "claude").ok()
    caller("apply", "--agent", "claude", "good").ok()
    caller("discard", "--agent", "claude", "bad").error("takes no name or path")
    assert caller("diff", "--agent", "claude", "--summary").ok().split() == ["added", "bad"]
    caller("discard", "--agent", "claude").ok()

    assert caller.run("ls; touch still-reviewed").ok() == "good"
    assert caller.run("cat ~/token; echo $A; touch direct", "--no-review").ok().split() == ["login", "stored"]
    assert sorted(os.listdir(caller.workspace)) == ["direct", "good"]


def test_discard_leaves_a_review_directory_of_the_callers(root, kept):
    root.install()
    root.run("touch new", "--review", kept).ok()
    root("discard", "--agent", "claude").error("remove its folder", str(kept))
    assert "new" in root("diff", kept).ok()
