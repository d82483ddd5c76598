"""A real agent, which itself runs unconfined, with `agentrt mcp` as its code tool."""
import json

import pytest

from harness import manual
from harness.model import Say, Use

KEY = "sk-ant-api03-madeup0123456789madeup0123456789"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


@pytest.mark.slow
def test_claude_code_uses_the_tools(user, model):
    user.install("claude")
    user.env |= {"ANTHROPIC_API_KEY": KEY, "NODE_EXTRA_CA_CERTS": "/etc/ssl/certs/ca-certificates.crt"}
    user.env["ENABLE_TOOL_SEARCH"] = "false"  # or the model would first have to look the tools up
    model.keys.append(KEY)
    model.tasks["first-task"] = [
        Use("write_file", {"path": "plot.png", "content": PNG, "encoding": "base64"}),
        Use("run", {"command": f"echo $((6 * 7)) checks; cat {user.home}/diary; env; getent hosts example.com"}),
        Use("read_file", {"path": "plot.png"}),
        Say("Did it.")]
    manual.follow("guides/code-tool.md", "Add it to your client", launcher=user.launcher, cwd=user.project)
    assert "Did it." in user.run("claude", "--allowedTools", "mcp__sandbox", "-p", "first-task").ok()

    outputs = "\n".join(model.outputs)
    assert "42 checks" in outputs and "diary: No such file" in outputs and "agentrt allow" in outputs, outputs
    assert KEY not in outputs and (user.project / "plot.png").exists()
    assert any(b'"media_type":"image/png"' in request.body for request in model.requests)
    assert json.loads(user.run("agentrt", "sandbox", "list", "--json").ok()) == []
