"""The official TypeScript SDK: its clients against `agentrt mcp`, and its servers under `sandbox`."""
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import command, lane, manual
from harness.leaks import LeakCheck
from harness.policy import use_profile
from harness.runtime import Runtime
from harness.service import HOST, SECRET, Service

USER = 54321


@pytest.fixture(scope="session")
def scripts(session_tmp):
    """Beside the packages, in a place that the sandbox's user can reach."""
    folder = session_tmp / "scripts"
    shutil.copytree(Path(__file__).parent, folder)
    (folder / "node_modules").mkdir()
    packages = Path(os.environ["MCP_PACKAGES"], "node_modules")
    subprocess.check_call(["mount", "--bind", packages, folder / "node_modules"])
    yield folder
    subprocess.check_call(["umount", folder / "node_modules"])


@pytest.fixture
def agentrt(tmp):
    check, runtime = LeakCheck(), Runtime(lane.BUILD / "agentrt", tmp)
    yield runtime
    assert runtime.leftovers() + check.finish() == []


@pytest.fixture
def notes(tmp):
    (tmp / "notes").mkdir()
    (tmp / "notes/plan").write_text("the plan")
    os.chown(tmp / "notes", USER, USER)
    return tmp / "notes"


def node(script, *args):
    return command.run(["node", script, *args], timeout=3 * lane.TIMEOUT)


@pytest.mark.parametrize("kind, version", [("2026-07-28", "2026-07-28"), ("legacy", "2025-11-25"), ("sdk-1", "done")])
def test_a_client_drives_every_tool(agentrt, scripts, kind, version):
    result = node(scripts / "every_tool.mjs", kind, *agentrt.argv("mcp"))
    assert (result.ok(), result.err) == (version, "")
    assert agentrt("sandbox", "list", "--json").ok() == "[]"


def test_a_client_drives_every_tool_of_fresh(agentrt, scripts, notes):
    result = node(scripts / "every_tool.mjs", "auto", *agentrt.argv("mcp", "--fresh", "--workspace", notes))
    assert (result.ok(), result.err) == ("2026-07-28", "")
    assert (notes / "out/note").read_text() == "café"


def call_confined(agentrt, scripts, flags, server, calls, env=None):
    """As in the guide. A Node.js that is not the system's has to be shown too."""
    program = Path(shutil.which("node")).resolve()
    own_node = [] if program.is_relative_to("/usr") else ["--ro", program.parent.parent]
    argv = agentrt.argv("sandbox", *own_node, "--ro", scripts, *flags, "--", program, *server)
    result = node(scripts / "call.mjs", json.dumps(env or {}), json.dumps(calls, default=str), *argv)
    return json.loads(result.ok()), result.err


def test_the_official_file_server_gets_a_read_only_folder(agentrt, scripts, notes, tmp):
    (tmp / "diary").write_text("private")
    server = [scripts / "node_modules/.bin/mcp-server-filesystem", "/"]
    texts, _ = call_confined(agentrt, scripts, ["--ro", notes], server, [
        ["read_text_file", {"path": notes / "plan"}],
        ["write_file", {"path": notes / "new", "content": "x"}],
        ["read_text_file", {"path": tmp / "diary"}]])
    assert texts[0] == "the plan" and "read-only file system" in texts[1] and "no such file" in texts[2]


def test_the_guide_to_confining_a_server(agentrt, scripts, notes):
    program = Path(shutil.which("node")).resolve()
    own_node = "" if program.is_relative_to("/usr") else f"--ro {program.parent.parent}"
    manual.follow("guides/confine-an-mcp-server.md", words={
        "agentrt sandbox": shlex.join(agentrt.argv("sandbox")), "-- node": f"{own_node} -- {program}",
        "~/servers": scripts, "~/notes": notes})


def test_a_server_uses_a_key_that_it_never_holds(agentrt, scripts, notes, hosts, tmp):
    service = Service(hosts)
    service.demand_secret()
    use_profile(agentrt, tmp, network={"caFile": str(hosts.certificate)})
    agentrt.launcher = command.after_mounting(f"mount --bind {hosts.resolv_conf} /etc/resolv.conf")
    texts, log = call_confined(agentrt, scripts, ["--ro", notes, "--secret", f"NOTES_KEY@{HOST}"],
                               [scripts / "notes_server.mjs"], env={"NOTES_KEY": SECRET}, calls=[
        ["publish", {"path": notes / "plan", "host": HOST}],
        ["publish", {"path": notes / "plan", "host": "elsewhere.example.org"}],
        ["show_key", {}]])
    assert (texts[0], service.last.body, texts[1]) == ("welcome", b"the plan", "fetch failed")
    assert texts[2] and SECRET not in texts[2] and "elsewhere.example.org" in log
