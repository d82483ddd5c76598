"""docs/guides/see-what-an-agent-did.md, with its policy and its commands as they are written."""
import json
import os
import re
import shlex

import pytest

from harness import manual
from harness.policy import write_policy

PAGE = "guides/see-what-an-agent-did.md"


@pytest.fixture
def follow(agentrt, log, tmp):
    """Runs some sections in a project, under the page's policy of that number."""
    def run(project, number, *sections):
        blocks = re.findall(r"```json\n(.*?)```", (manual.CHECKOUT / "docs" / PAGE).read_text(), re.DOTALL)
        policy = json.loads(blocks[number])
        policy.setdefault("audit", {})["path"] = str(log)
        agentrt.flags = ["--policy", write_policy(tmp, policy)]
        program = tmp / "bin/agentrt"
        program.parent.mkdir()
        program.write_text(f'#!/bin/sh\nexec {shlex.join(agentrt.argv())} "$@"\n')
        program.chmod(0o755)
        environment = {**os.environ, "PATH": f"{program.parent}:{os.environ['PATH']}"}
        for section in sections:
            manual.follow(PAGE, section=section, cwd=project, env=environment)
    return run


def test_summary_alert_and_chain(follow, hosts, host_mount, tmp):
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    project = tmp / "project"
    project.mkdir()
    os.chown(project, 54321, 54321)
    follow(project, 0, "Run it, and read the summary", "Stop a run that goes wrong", "Check the log")
    assert (project / "notes.txt").read_text() == "hello\n"


def test_programs_and_files(follow, work):
    follow(work, 1, "Add programs and files")
    assert os.listdir(work) == ["plan.txt"]
