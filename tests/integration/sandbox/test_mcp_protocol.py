"""What `mcp` answers to each kind of message. tests/mcp has the same server under the official clients."""
import json
import os
import subprocess
import time

import pytest

from harness import audit, lane
from harness.mcp import META, VERSION, Client, text_of
from harness.wait import wait_for

TOOLS = ["run", "job", "read_file", "write_file", "list_files", "snapshot", "rollback", "remove_snapshot"]


@pytest.fixture
def client(agentrt):
    with Client(agentrt) as client:
        yield client


def test_a_request_that_names_its_version_needs_no_handshake(client):
    found = client.ask("server/discover")["result"]
    assert found["supportedVersions"][0] == VERSION and found["capabilities"] == {"tools": {}}
    listed = client.ask("tools/list")["result"]
    assert [tool["name"] for tool in listed["tools"]] == TOOLS
    assert (listed["resultType"], listed["ttlMs"], listed["cacheScope"]) == ("complete", 0, "private")
    assert listed["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "agentrt"

    error = client.ask("tools/list", meta={**META, "io.modelcontextprotocol/protocolVersion": "1900-01-01"})["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": found["supportedVersions"], "requested": "1900-01-01"}
    for meta in None, {"io.modelcontextprotocol/protocolVersion": VERSION}:
        error = client.ask("tools/list", meta=meta)["error"]
        assert error["code"] == -32602 and "clientCapabilities" in error["message"]

    number = client.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    assert client.read()["params"] == {"_meta": {"io.modelcontextprotocol/subscriptionId": number}, "notifications": {}}


def test_the_handshake_of_earlier_versions(client):
    assert client.ask("ping", meta=None)["result"] == {}
    for asked in "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2999-01-01":
        result = client.ask("initialize", {"protocolVersion": asked, "capabilities": {}}, meta=None)["result"]
        assert result["protocolVersion"] == min(asked, "2025-11-25") and result["serverInfo"]["name"] == "agentrt"
    client.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}')
    result = client.ask("tools/call", {"name": "run", "arguments": {"command": "echo hi"}}, meta=None)["result"]
    assert text_of(result) == "hi\n" and "resultType" not in result
    assert client.unclaimed == []


def test_bad_messages_get_errors_and_the_server_goes_on(client):
    for line, code, number, phrase in [
        (b"hello", -32700, None, "invalid JSON"),
        (b"\xff\xfe{\0}\0", -32700, None, "line 1"),
        (b'{"jsonrpc": "2.0", "id": 7, "method": ', -32700, 7, "invalid JSON"),
        (b'{"params": {"id": 1, "a": "\\u0000\\"}"}, "id" : "x,y"}', -32700, "x,y", "NUL"),
        (b'{"jsonrpc": "2.0", "method": "ping", "method": "a", "id": 8}', -32700, 8, "duplicate key"),
        (b"[" * 100_000, -32700, None, "nested"),
        (b'[{"jsonrpc": "2.0", "id": 1, "method": "ping"}]', -32600, None, "batches"),
        (b"7", -32600, None, "expected an object"),
        (b'{"id": 9, "method": "ping"}', -32600, 9, "jsonrpc"),
        (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', -32600, None, "an id must be"),
        (b'{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}', -32600, None, "an id must be"),
        (b'{"jsonrpc": "2.0", "id": "\xff", "method": "no/such"}', -32601, "\ufffd", "no/such"),
        (b'{"jsonrpc": "2.0", "id": 10, "method": "ping", "params": 1}', -32602, 10, "params"),
    ]:
        client.write(line)
        answer = client.read()
        assert (answer["error"]["code"], answer.get("id")) == (code, number), line[:80]
        assert phrase in answer["error"]["message"]
    for params in {}, {"name": "sudo"}, {"name": "run", "arguments": []}:
        assert client.ask("tools/call", params)["error"]["code"] == -32602

    for unanswered in b"", b" \r", b'{"jsonrpc": "2.0", "method": "x"}', b'{"jsonrpc": "2.0", "id": 1, "result": {}}':
        client.write(unanswered)
    client.cancel(999)
    client.write(b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": 12345678901234567890123, "method": "ping"}\r')
    assert client.read() == {"jsonrpc": "2.0", "id": 12345678901234567890123, "result": {}}


def test_an_oversized_message_is_refused_by_its_id(client):
    error = client.answer(client.begin("write_file", path="big", content="x" * (16 << 20)))["error"]
    assert error["code"] == -32600 and "longer than 16777216 bytes" in error["message"]
    assert client.sh("ls") == ""


def test_wrong_arguments_are_explained_to_the_model(client):
    for tool, arguments, phrase in [
        ("run", {}, "run needs the argument command"),
        ("run", {"command": ["ls"]}, "command: expected a string"),
        ("run", {"command": "touch ran", "allow": "example.com"}, 'no argument "allow"; it takes command, stdin'),
        ("run", {"command": "touch ran", "timeout_seconds": 0}, "timeout_seconds: expected a number of seconds"),
        ("run", {"command": "touch ran", "timeout_seconds": 1e300}, "timeout_seconds: expected"),
        ("run", {"command": "touch ran", "background": "yes"}, "background: expected true or false"),
        ("run", {"command": "touch ran #" + "x" * 200_000}, "give a long script as stdin"),
        ("read_file", {"path": "a", "offset": 1.5}, "offset: expected a whole number"),
        ("write_file", {"path": "a", "content": "!", "encoding": "base64"}, "content: expected base64"),
        ("write_file", {"path": "a", "content": "", "encoding": "hex"}, "encoding: expected"),
        ("job", {"job": 5}, "there is no job 5"),
    ]:
        assert phrase in client.failure(tool, **arguments)
    assert client.sh("ls #" + "x" * 131_000, cwd=None) == ""


def test_an_id_cannot_be_used_twice_at_once(client):
    number = client.begin("run", command="sleep 1000")
    client.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call",
                             "params": {"name": "list_files", "_meta": META}}).encode())
    assert "still running" in client.answer(number)["error"]["message"]
    client.cancel(number)


def test_a_client_that_writes_all_before_it_reads_is_served(client):
    client.sh("head -c 30000 /dev/zero | tr '\\0' x >big")
    numbers = [client.begin("read_file", path="big") for _ in range(20)]
    numbers += [client.begin("run", command="wc -c", stdin="y" * 300_000) for _ in range(4)]
    texts = [text_of(client.answer(number)["result"]) for number in numbers]
    assert texts == ["x" * 30_000] * 20 + ["300000\n"] * 4


@pytest.mark.skipif(not os.environ.get("TEST_THOROUGH"), reason="moves 200 MB; run with TEST_THOROUGH=1")
def test_no_call_starts_while_the_client_is_far_behind_with_reading(agentrt):
    def calls():
        return len(audit.events(agentrt, container, "call"))

    with Client(agentrt, "--max-output", "4MiB") as client:
        client.sh("head -c 4M /dev/zero >big")
        container = agentrt("list", "--quiet").ok()
        numbers = [client.begin("read_file", path="big", encoding="base64") for _ in range(40)]
        # 64 MiB are twelve answers, and sixteen more calls may have begun by then.
        wait_for(lambda: calls() > 16, "the first calls")
        time.sleep(5)
        assert calls() <= 1 + 12 + 16
        assert not any(client.answer(number)["result"]["isError"] for number in numbers)


def test_requests_from_a_file_are_answered(agentrt, tmp):
    (tmp / "requests").write_text(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "server/discover",
                                              "params": {"_meta": META}}))
    with open(tmp / "requests") as requests:
        printed = subprocess.check_output(agentrt.argv("mcp"), stdin=requests, timeout=lane.TIMEOUT)
    assert VERSION in json.loads(printed)["result"]["supportedVersions"]


@pytest.mark.parametrize("flags, phrase", [
    (["--fresh", "--session", "s"], "--fresh keeps nothing"),
    (["--fresh", "--publish", "8000"], "cannot share the port"),
    (["--fresh", "--workspace", "/tmp", "--review", "/tmp/r"], "cannot share a --review"),
    (["--keep"], "--keep is for a session"),
    (["--workspace", "/tmp", "--review"], "--review needs a place"),
    (["--json"], "json"),
    (["--timeout", "soon"], "--timeout"),
    (["--profile", "nonesuch"], "nonesuch"),
    (["--fresh", "--profile", "nonesuch"], "nonesuch"),
    (["sh"], "too many arguments"),
])
def test_bad_flags_end_the_server_before_any_message(agentrt, flags, phrase):
    result = agentrt("mcp", *flags)
    result.error(phrase)
    assert (result.code, result.out) == (125, "")
    assert agentrt("sandbox", "list", "--json").ok() == "[]"


def test_half_of_a_surrogate_pair_changes_nothing_around_it(client):
    """JavaScript sends one when a string was cut within an emoji."""
    sent = "\ud83d' \ud83d\n \ud83d\u00e9 \ude00 \ud83d\U0001f600 \\ud83d \ud83d"
    assert client.sh("cat", stdin=sent) == "\ufffd' \ufffd\n \ufffd\u00e9 \ufffd \ufffd\U0001f600 \\ud83d \ufffd"
