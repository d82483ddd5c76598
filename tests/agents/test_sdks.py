"""Anthropic's and OpenAI's SDKs for Node.js, recorded and replayed."""
import json
import os
import shutil
import zlib
from pathlib import Path

import pytest

from harness.model import ANTHROPIC, OPENAI
from harness.policy import write_policy

KEY = "madeup0123456789madeup0123456789"
KEYS = {"ANTHROPIC_API_KEY": ANTHROPIC, "OPENAI_API_KEY": OPENAI}
pytestmark = pytest.mark.skipif(not os.environ.get("TEST_THOROUGH"),
                                reason="needs the SDKs from npm; run: TEST_THOROUGH=1 tests/run agents")


def compress(exchange):
    """Makes the exchange answer in gzip, flushed after each event."""
    begin, compressor = exchange.begin, zlib.compressobj(wbits=31)

    def chunk(text):
        data = compressor.compress(text.encode()) + compressor.flush(zlib.Z_SYNC_FLUSH if text else zlib.Z_FINISH)
        exchange.write(b"%x\r\n%s\r\n%s" % (len(data), data, b"" if text else b"0\r\n\r\n"))

    def reply(body, status, headers):
        exchange.begin(status, {**headers, "Transfer-Encoding": "chunked"})
        chunk(body)
        chunk("")
    exchange.begin = lambda status, headers: begin(status, {**headers, "Content-Encoding": "gzip"})
    exchange.chunk, exchange.reply = chunk, reply


@pytest.mark.parametrize("is_brokered", [True, False], ids=["gzip-if-asked", "gzip-always"])
def test_a_program_is_replayed(user, model, hosts, tmp, is_brokered):
    """With a brokered key an answer must not be compressed, so in the second case the program has its own key."""
    user.install_node()
    for name in ("anthropic-sdk", "openai-sdk"):
        shutil.copytree(Path(os.environ["AGENTS_CACHE"], name, "lib/node_modules"), user.project / "node_modules",
                        dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.map", "*.ts", "*.mts"))
    shutil.copy(Path(__file__).with_name("sdk_user.mjs"), user.project)
    model.keys.append(KEY)
    model.pages["/v1/files"] = {"id": "file-1"}
    answer = model.answer

    def answer_in_gzip(exchange):
        for name in ("begin", "chunk", "reply"):
            vars(exchange).pop(name, None)  # one object serves all requests of a connection
        if not is_brokered or "gzip" in exchange.headers["Accept-Encoding"]:
            compress(exchange)
        answer(exchange)
    model.answer = answer_in_gzip

    if is_brokered:
        flags = [word for name, host in KEYS.items() for word in ("--secret", f"{name}@{host}")]
    else:
        policy = write_policy(tmp, {"profiles": {"own": {"network": {"requests": [{"hosts": [*KEYS.values()]}]}}}})
        flags = ["--policy", policy, "--profile", "own", *(f"--env={name}={KEY}" for name in KEYS)]
    recording = user.home / "run.har"
    node = shutil.which("node", path=user.env["PATH"])

    def run(*more):
        return user.run("agentrt", "sandbox", "--here", *flags, "--ro", Path(node).parent.parent, *more,
                        "--", node, "sdk_user.mjs")

    user.env |= dict.fromkeys(KEYS, KEY)
    recorded = run("--record", recording).ok()
    assert recorded.count("Nothing to do") == 3 and recorded.endswith("file-1")
    assert KEY not in recording.read_text()
    entries = json.loads(recording.read_text())["log"]["entries"]
    assert ["_isCompressed" in entry["response"]["content"] for entry in entries] == [not is_brokered] * 4

    for name in KEYS:
        del user.env[name]
    hosts.reset()
    assert run("--replay", recording).ok() == recorded
    assert hosts.lookups == hosts.connections == []
