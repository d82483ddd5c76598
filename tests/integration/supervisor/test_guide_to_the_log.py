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
    def run(page, *sections, project, number):
        blocks = re.findall(r"```json\n(.*?)```", (manual.CHECKOUT / "docs" / page).read_text(), re.DOTALL)
        policy = json.loads(blocks[number])
        policy.setdefault("audit", {})["path"] = str(log)
        agentrt.flags = ["--policy", write_policy(tmp, policy)]
        program = tmp / "bin/agentrt"
        program.parent.mkdir()
        program.write_text(f'#!/bin/sh\nexec {shlex.join(agentrt.argv())} "$@"\n')
        program.chmod(0o755)
        environment = {**os.environ, "PATH": f"{program.parent}:{os.environ['PATH']}"}
        manual.follow(page, *sections, cwd=project, env=environment)
    return run


def test_summary_alert_and_chain(follow, hosts, host_mount, tmp):
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    project = tmp / "project"
    project.mkdir()
    os.chown(project, 54321, 54321)
    follow(PAGE, "Run it, and read the summary", "Stop a run that goes wrong", "Check the log",
           project=project, number=0)
    assert (project / "notes.txt").read_text() == "hello\n"


def test_programs_and_files(follow, work):
    follow(PAGE, "Add programs and files", project=work, number=1)
    assert os.listdir(work) == ["plan.txt"]
