#!/usr/bin/env python3
"""An agent's code tool: runs the Python that a model wrote in a fresh sandbox, and tells it what happened.

Usage: contrib/code_tool.py [WORKSPACE] <program.py
"""
import json
import subprocess
import sys
from collections.abc import Sequence
from typing import Optional


def run_python(code: str, workspace: Optional[str] = None, agentrt: Sequence[str] = ("agentrt",)) -> str:
    """Returns the tool's result. Denials are in it, so that the model can take another way."""
    flags = ["--json", "--redact", "--timeout=30s", "--max-output=64KiB"]
    if workspace is not None:
        flags.append(f"--workspace={workspace}")
    done = subprocess.run([*agentrt, "sandbox", *flags, "--", "python3", "-"],
                          input=code, capture_output=True, encoding="utf-8")
    if not done.stdout:
        raise RuntimeError(done.stderr.strip())
    outcome = json.loads(done.stdout)

    lines: list[str] = [outcome["stdout"], outcome["stderr"]]
    lines += [f"[sandbox: {denial['explanation']}]" for denial in outcome["denials"]]
    if outcome["truncated"]:
        lines.append("[output cut short]")
    if outcome["exitCode"] != 0:
        lines.append(f"[exit code {outcome['exitCode']}]")
    return "\n".join(line.rstrip("\n") for line in lines if line)


if __name__ == "__main__":
    print(run_python(sys.stdin.read(), sys.argv[1] if len(sys.argv) > 1 else None))
