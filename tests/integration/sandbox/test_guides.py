"""The guides that need no engine, and the troubleshooting page, with their commands as they are written."""
import os

import pytest

from harness import command, lane, manual, network
from harness.hosts import make_certificate
from harness.service import Service

NAMES = ["packages.example.com", "docs.example.com", "api.example.com", "api.openai.com"]
AGENT = """import os, urllib.request as web
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
assert web.urlopen(web.Request("https://api.openai.com/v1/models", headers=key)).read() == b"welcome"
"""


class Reader:
    """An ordinary user with a repository in ~/app."""

    def __init__(self, home, programs):
        self.home, self.words = home, {"/home/me": home}
        owner = home.stat().st_uid
        self.launcher = ["setpriv", f"--reuid={owner}", f"--regid={owner}", "--clear-groups", "env", "-i",
                         f"HOME={home}", f"XDG_RUNTIME_DIR={home}/.run",
                         f"PATH={home}/.local/bin:{programs}:/usr/bin:/bin"]
        self.sh("mkdir -m 700 .run; git init -q app; printf 'def add(a, b):\\n    return a - b\\n' >app/sum.py")

    def sh(self, script, **options):
        return command.run([*self.launcher, "sh", "-ec", script], cwd=self.home, **options).ok()

    def install_agent(self, script):
        self.sh("mkdir -p .local/bin; cat >.local/bin/claude; chmod +x .local/bin/claude",
                input=f"#!/bin/sh\n{script}\n")

    def follow(self, page, *sections, **options):
        manual.follow(page, *sections, words=self.words, launcher=self.launcher, cwd=self.home / "app", **options)


@pytest.fixture
def reader(home, public_programs):
    return Reader(home, public_programs)


@pytest.fixture
def web(hosts, host_mount, tmp):
    """The guides' example hosts, with a certificate that the host trusts."""
    hosts.names |= {name: [network.WEB] for name in NAMES}
    certificate, hosts.tls = make_certificate(tmp / "web", NAMES)
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    host_mount("--bind", certificate, "/etc/ssl/certs/ca-certificates.crt")
    return hosts


def welcome(hosts, token):
    service = Service(hosts)
    service.answer = lambda exchange: exchange.reply(
        "welcome" if exchange.headers["Authorization"] == f"Bearer {token}" else "who is it?")
    return service


def test_run_a_coding_agent(reader):
    """A script stands in for the agent. The `agents` lane runs the real ones."""
    reader.install_agent('echo "$ANTHROPIC_AUTH_TOKEN" >>runs')
    reader.follow("guides/run-a-coding-agent.md")
    *_, gateway, local = (reader.home / "app/runs").read_text().splitlines()
    assert gateway.startswith("agentrt_") and local == "any-local-token"


def test_open_the_network(reader, web):
    reader.follow("guides/open-the-network.md")
    assert {path for _, path in web.requests} == {"/hello"}


def test_use_a_token(reader, web):
    service = welcome(web, "ghp_your-real-token")
    reader.follow("guides/use-a-token.md")
    assert [request.method for request in service.requests] == ["GET", "GET"]


def test_review_changes(reader):
    reader.install_agent("mkdir src; touch src/wanted unwanted")
    reader.follow("guides/review-changes.md")
    assert sorted(os.listdir(reader.home / "app")) == [".git", "notes.txt", "src", "sum.py"]
    assert not (reader.home / "app/.git/hooks/pre-commit").exists()


def test_a_code_tool(reader, web):
    reader.follow("guides/code-tool.md", "Start every call clean", "Without MCP")
    assert reader.sh("agentrt sandbox --from ready -- sh -c 'cat ~/tool'") == "hello"


def test_recording_your_own_program(reader, web):
    service = welcome(web, "sk-your-real-key")
    (reader.home / "app/agent.py").write_text(AGENT)
    reader.follow("guides/test-an-agent-offline.md", "Record your own program")
    assert len(service.requests) == 1


def test_troubleshooting(hosts, host_mount, tmp):
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    (tmp / "project").mkdir()
    manual.follow("troubleshooting.md", "Read-only file system", "Permission denied in the project",
                  "Could not resolve host", "Connection reset by peer", "A certificate error",
                  'Exit code 137, or "Killed"', "Exit code 124", 'Cannot fork, or "Resource temporarily unavailable"',
                  "No space left on device", "Operation not permitted", "Refused by policy",
                  "Every container fails after you edit the policy",
                  cwd=tmp, env={"PATH": f"{lane.BUILD}:/usr/bin:/bin"})
