"""`--record`, `--replay` and `network.record`. tests/agents replays real agents."""
import base64
import json
import os
import threading
from urllib.parse import quote

import pytest

from harness.policy import use_profile
from harness.service import HOST, SECRET, Service, write_secret

OTHER = "other.example.net"
URL = f"https://{HOST}"
CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'


@pytest.fixture
def service(hosts, host_mount):
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    return Service(hosts)


@pytest.fixture
def file(home):
    return home / "run.har"


@pytest.fixture
def configure(tmp, hosts):
    return lambda sandbox, network=None, **keys: use_profile(
        sandbox.runtime, tmp, network={"caFile": str(hosts.certificate), **(network or {})}, **keys)


@pytest.fixture
def record(root_sandbox, service, configure, tmp, file):
    """Runs a script with the credential TOKEN."""
    def run(script, *flags, network=None, others=()):
        credential = {"env": "TOKEN", "file": str(write_secret(tmp / "secret")), "hosts": [HOST]}
        configure(root_sandbox, network, credentials=[credential, *others])
        return root_sandbox.sh(script, *(flags or ["--record", file]))
    return run


@pytest.fixture
def replay(root_sandbox, hosts, service, tmp, file):
    """The same with no secret, and checks that nothing has left the sandbox."""
    def run(script, *flags):
        (tmp / "secret").unlink(missing_ok=True)
        hosts.reset()
        result = root_sandbox.sh(script, "--replay", file, *flags)
        assert hosts.lookups == hosts.connections == []
        return result
    return run


def entries(file):
    return json.loads(file.read_text())["log"]["entries"]


def write_recording(file, *exchanges):
    """Each is a path, a request's body and a response's, as little as another program might write."""
    file.write_text(json.dumps({"log": {"version": "1.2", "entries": [
        {"time": 0.5, "request": {"method": "POST" if body else "GET", "url": URL + path, "postData": {"text": body}},
         "response": {"status": 200, "content": {"text": answer},
                      "headers": [{"name": "content-encoding", "value": "br"}, {"name": ":status", "value": "200"}]}}
        for path, body, answer in exchanges]}}, indent=2))


def test_a_run_is_replayed_with_no_secret_and_no_server(sandbox, service, configure, hosts, file):
    configure(sandbox)
    service.demand_secret(lambda exchange: exchange.reply(f"answer {len(service.requests)} for {SECRET}\n"))
    script = f'{CURL} {URL}/a; {CURL} {URL}/a; {CURL} {URL}/b -d "$TOKEN"; {CURL} -I -o /dev/null {URL}/c'
    flags = ["--secret", f"TOKEN@{HOST}"]
    recorded = sandbox.sh(script, *flags, "--record", file, env={**os.environ, "TOKEN": SECRET}).ok()
    assert recorded.startswith("answer 1 for agentrt_") and "answer 3" in recorded
    assert SECRET not in file.read_text() and file.stat().st_mode & 0o777 == 0o600

    hosts.reset()
    assert sandbox.sh(script, *flags, "--replay", file).ok() == recorded
    again = sandbox.sh(f"for i in 1 2 3; do curl -sS {URL}/a; done", "--replay", file).ok()
    assert [line.split()[1] for line in again.splitlines()] == ["1", "2", "2"]
    assert hosts.lookups == hosts.connections == []


def test_the_file_is_har(record, service, file):
    service.answer = lambda exchange: exchange.reply(b"\0\xff", 201, {"Content-Type": "image/x"})
    record(f"{CURL} -o /dev/null '{URL}/a?b=c%20d' -H 'Content-Type: text/plain' -d é").ok()
    log = json.loads(file.read_text())["log"]
    assert (log["version"], log["creator"]["name"]) == ("1.2", "agentrt")
    [entry] = log["entries"]
    request, response = entry["request"], entry["response"]
    assert set(entry) == {"startedDateTime", "time", "request", "response", "cache", "timings"}
    assert entry["time"] == sum(entry["timings"].values())
    shared = {"httpVersion", "cookies", "headers", "headersSize", "bodySize"}
    assert set(request) == shared | {"method", "url", "queryString", "postData"}
    assert set(response) == shared | {"status", "statusText", "content", "redirectURL"}
    assert (request["url"], request["queryString"]) == (f"{URL}/a?b=c%20d", [{"name": "b", "value": "c d"}])
    assert request["postData"] == {"mimeType": "text/plain", "text": "é"}
    assert any(header["value"].startswith("Bearer agentrt_") for header in request["headers"])
    assert response["content"] == {"mimeType": "image/x", "size": 2, "encoding": "base64", "text": "AP8="}


def test_no_secret_reaches_the_file(record, service, tmp, file):
    """The command knows both real values, as from an .env file, and has tokens of its own for a third host."""
    second = "second-0123456789-value"
    encoded = base64.b64encode(SECRET.encode()).decode()
    service.answer = lambda exchange: exchange.reply(f"{SECRET} {second}", 200, {
        "Echo": SECRET, "Set-Cookie": "s=own-1", "Location": "/x?X-Amz-Signature=own-2"})
    record(f"{CURL} {URL}/{SECRET} -H 'Note: {second}' -d '{SECRET} {second} {encoded}'; "
           f"curl -sS 'https://{OTHER}/?access_token=own-3&page=2' -H 'Authorization: own-4' -b c=own-5 -d {SECRET}",
           network={"requests": [{"hosts": [OTHER]}]},
           others=[{"env": "SECOND", "file": str(write_secret(tmp / "second", second)),
                    "hosts": ["*.b.example.com"]}]).ok()
    assert service.last.headers["Authorization"] == "own-4"
    assert [entry["request"]["url"] for entry in entries(file)][1] == f"https://{OTHER}/?access_token=REDACTED&page=2"
    text = file.read_text()
    assert [secret for secret in (SECRET, second, encoded, "own-") if secret in text] == []


def test_a_secret_that_is_encoded_for_another_host_stays_out(record, tmp, file):
    """Base64 in each of its three alignments, and percent-encoded in each way that the scrubber knows."""
    second = "second/0123456789+value"
    escaped = quote(second, safe="")
    forms = [base64.b64encode(f"{before}{second}!".encode()).decode() for before in ("", "a", "ab")]
    forms += [escaped, escaped.replace("%2F", "%2f").replace("%2B", "%2b"), quote(second), quote(escaped)]
    record(f"curl -sS 'https://{OTHER}/?q={escaped}' -d '{' '.join(forms)}'",
           network={"requests": [{"hosts": [OTHER]}]},
           others=[{"env": "SECOND", "file": str(write_secret(tmp / "second", second)), "hosts": [HOST]}]).ok()
    request = entries(file)[0]["request"]
    assert request["queryString"][0]["value"].startswith("agentrt_")
    assert [form for form in forms if form[4:28] in file.read_text()] == []
    assert request["postData"]["text"].count("agentrt_") == len(forms)


def test_a_secret_that_cannot_be_read_stops_the_recording(root_sandbox, service, configure, tmp, file, capfd):
    """The request is for a host with no credential, but it might hold the value."""
    configure(root_sandbox, {"requests": [{"hosts": [OTHER]}]},
              credentials=[{"env": "TOKEN", "file": str(write_secret(tmp / "secret")), "hosts": [HOST]}])
    running = root_sandbox.start(f"curl -s https://{OTHER}/ -d {SECRET}", "--record", file)
    (tmp / "secret").unlink()
    running.communicate("\n")
    assert "could not be kept out of the recording" in capfd.readouterr().err
    assert entries(file) == []


def test_a_file_that_is_there_already_becomes_private(record, file):
    file.touch()
    file.chmod(0o644)
    record(f"{CURL} {URL}/a").ok()
    assert len(entries(file)) == 1 and file.stat().st_mode & 0o777 == 0o600
    os.chown(file, 4321, 4321)
    record("true").error("belongs to another user")
    assert len(entries(file)) == 1


def test_a_stream_passes_as_it_comes_and_is_replayed_event_by_event(record, replay, service, file):
    """The first response never ends: the client leaves once it has an event."""
    has_left = threading.Event()

    def answer(exchange):
        exchange.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        exchange.chunk("data: 1\n\n")
        if exchange.path == "/endless":
            has_left.wait(30)
        exchange.chunk("data: 2\n\n")
        exchange.chunk("")
    service.answer = answer
    leave = f"{CURL} -N {URL}/endless >/tmp/out & until grep data /tmp/out; do sleep 0.02; done 2>/dev/null; kill $!"
    result = record(f"{CURL} {URL}/whole >/dev/null; {leave}")
    has_left.set()
    assert result.ok() == "data: 1"
    assert [entry["response"]["content"].get("_isCut") for entry in entries(file)] == [None, True]

    result = replay(f"{CURL} --raw {URL}/whole | tr -d '\\r'; {CURL} {URL}/endless; echo $?")
    assert result.ok() == "9\ndata: 1\n\n\n9\ndata: 2\n\n\n0\n\ndata: 1\n\n18"


def test_large_and_binary_bodies_come_back_whole(record, replay, service):
    service.answer = lambda exchange: exchange.reply(os.urandom(1 << 20))
    script = f"head -c 300000 /dev/zero | {CURL} -H 'Expect: 100-continue' --data-binary @- {URL}/ | cksum"
    recorded = record(script).ok()
    assert recorded.endswith(" 1048576") and replay(script).ok() == recorded


def test_what_differs_from_run_to_run_is_ignored(replay, file):
    def body(number, digit):
        return {"request_id": number, "n": {"tool_call_id": f"c{number}", "mine": number}, "text": (
            f"sk-{'x' * number}agentrt_{digit * 32} 203{digit}-01-0{digit}T0{digit}:00:00.{digit}Z "
            f"Mon, 0{digit} Jan 203{digit} {digit * 8}-aaaa-bbbb-cccc-{digit * 12} toolu_{digit * 24} pid {number}")}
    write_recording(file, ("/?b=2&mine=1&a=1", json.dumps(body(1, "1")), "found"))
    script = f"curl -sS '{URL}/?a=1&b=2&mine=2' -d '{json.dumps(body(2, '2'), sort_keys=True, indent=1)}'"
    assert replay(script, "--replay-ignore", "mine", "--replay-ignore", "/pid [0-9]+/").ok() == "found"
    assert "differs at body.text" in replay(script, "--replay-ignore", "mine").ok()


def ask(replay, *requests):
    """Each is a path and a body. Gives the first line of each answer."""
    script = "; ".join(f"curl -s '{URL}{path}' --data-binary '{body}' | {{ read -r line; echo \"$line\"; }}"
                       for path, body in requests)
    return replay(script).ok().splitlines()


def test_what_agents_and_tools_add_is_ignored(replay, file):
    def body(n, skills):
        return json.dumps({"metadata": {"user_id": n}, "tool": {"enum": skills}, "texts": [
            f"3 passed in 0.{n}s, ok ({n} ms), real\t0m{n}.5s", f"/tmp/tmp.abcdefghi{n}/a /tmp/tmpabc_efg{n}/b",
            f"audited 2 packages in {'900ms' if n == 1 else '2s'}", f"duration_ms: {n}.5\n# duration_ms {n}.25",
            json.dumps({"original_token_count": n}, separators=(",", ":")), f"Process Group PGID: {n}",
            "".join(f"\n  <skill>\n{skill}\n  </skill>" for skill in skills)]})

    def upload(boundary, data):
        return f"--{boundary}\r\n\r\n{data}\r\n--{boundary}--\r\n"
    write_recording(file, ("/chat", body(1, ["a", "b"]), "chat"), ("/files", upload("x1", "data"), "upload"))
    answers = ask(replay, ("/chat", body(2, ["b", "a"])), ("/files", upload("y2", "data")),
                  ("/chat", body(2, ["b", "c"])), ("/files", upload("y2", "other")))
    assert answers[:2] == ["chat", "upload"] and ["which differs at" in line for line in answers[2:]] == [True] * 2


def test_what_only_looks_like_noise_gets_no_wrong_answer(replay, file):
    one, two = (f"{digit * 8}-aaaa-bbbb-cccc-{digit * 12}" for digit in "12")
    cases = [  # the recorded request, its response, and another request
        ((f"/users/{one}", "-"), "", (f"/users/{two}", "-")),
        (("/weather?day=2030-01-01", "-"), "", ("/weather?day=2030-01-02", "-")),
        (("/orders", '{"user_id": 1}'), "", ("/orders", '{"user_id": 2}')),
        (("/code", "timeout = 500ms"), "", ("/code", "timeout = 900ms")),
        (("/code", "retry in 5s"), "", ("/code", "retry in 9s")),
        (("/code", "call_the_first_long_function()"), "", ("/code", "call_the_other_long_function()")),
        (("/find", one), f"{one} is here", ("/find", two)),
        (("/chat", "in /tmp/tmp.aaaaaaaaaa"), "write /tmp/tmp.aaaaaaaaaa/x", ("/chat", "in /tmp/tmp.bbbbbbbbbb"))]
    write_recording(file, *((*recorded, f"wrong {answer}") for recorded, answer, _ in cases))
    answers = ask(replay, *(sent for _, _, sent in cases))
    assert ["was not recorded" in line for line in answers] == [True] * len(cases), answers
    assert answers[-1].endswith("entry 8, whose response is about another id or path")


def test_the_closest_entry_answers_and_only_one_question(replay, file):
    write_recording(file, *(("/", f"now 10:00:0{day}, for 2030-01-0{day}", f"day {day}") for day in (1, 2)),
                    *(("/", f'{{"request_id": {number}}}', f"number {number}") for number in (1, 2)))
    answers = ask(replay, ("/", '{"request_id": 2}'), *(("/", f"now 11:00:00, for 2030-01-0{day}") for day in "2213"))
    assert answers[:4] == ["number 2", "day 2", "day 2", "day 1"]
    assert answers[4].endswith("has answered a request with another date, duration or id already")


def test_a_browsers_export_is_replayed(replay, file):
    def entry(url, status=200, headers=(), **content):
        return {"pageref": "page_1", "_priority": None, "request": {"method": "GET", "url": url, "headers": []},
                "response": {"status": status, "statusText": "", "_error": None, "content": {"size": 0, **content},
                             "headers": [{"name": name, "value": value} for name, value in headers]}}
    file.write_bytes(json.dumps({"log": {"version": "1.2", "pages": [{"id": "page_1"}], "entries": [
        entry("data:image/png;base64,AA=="), entry("wss://web.example.com/live", 101), entry(f"{URL}/failed", 0),
        entry("http://localhost:3000/app.js", text="local"), entry("https://192.0.2.1/", text="address"),
        entry(f"{URL}/#top", headers=[("set-cookie", "a=1\nb=2"), ("content-encoding", "gzip"),
                                      ("content-length", "99")], size=4, text="page"),
        entry(f"{URL}/evicted", size=5000)]}}, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    page, rest = replay(f"curl -sSi --compressed {URL}/; echo ' next'; curl -s {URL}/evicted").ok().split(" next")
    assert page.endswith("page") and page.count("set-cookie: ") == 2
    assert "GET /evicted was not recorded" in rest


def test_a_request_with_no_recording_is_shown_the_nearest(replay, file):
    write_recording(file, ("/chat", '{"turns": ["hello"]}', ""), ("/chat", '{"turns": ["hello", "fix the bug"]}', ""))
    result = replay(f"""curl -s -w '%{{http_code}}\\n' {URL}/chat -d '{{"turns": ["hello", "fix the bag"]}}'; """
                    f"curl -s {URL}/chats?private")
    summary = "POST /chat was not recorded; the nearest is entry 2, which differs at body.turns[1]"
    assert result.ok().splitlines() == [
        f"agentrt: denied [replay]: {summary}", '  recorded: "fix the bug"', '  sent:     "fix the bag"', "400",
        f"agentrt: denied [replay]: GET /chats was not recorded; the nearest is entry 1, POST /chat on {HOST}"]
    assert summary in result.err and "--replay-ignore" in result.err
    assert "the bag" not in result.err and "private" not in result.err


def test_a_long_changed_value_does_not_make_another_request_the_nearest(replay, file):
    write_recording(file, ("/chat", '{"ask": "one"}', ""), ("/chat", '{"ask": "two", "at": 1893456000.123456}', ""))
    result = replay(f"""curl -s {URL}/chat -d '{{"ask": "two", "at": 1893457777.654321}}'""")
    assert "the nearest is entry 2, which differs at body.at" in result.ok()


@pytest.mark.parametrize("flags", [["--allow", OTHER, "--ask"], ["--profile", "compat"]])
def test_a_replay_has_no_way_out(replay, file, flags):
    write_recording(file, ("/", "", "found"))
    result = replay(f"curl -s {URL}/; curl -sk https://{OTHER}/ || curl -s http://{HOST}/ || echo ' closed'", *flags)
    assert result.ok() == "found closed"
    assert f"{OTHER}:443 not answered: the recording has nothing for this host" in result.err
    assert "list it in network.requests" in result.err and "--replay-ignore" not in result.err


def test_a_replay_does_not_ask_for_a_recording_of_what_none_can_hold(replay, file):
    write_recording(file, ("/", "", "found"))
    result = replay(f"curl -s -H 'Connection: Upgrade' -H 'Upgrade: websocket' -w '%{{http_code}}' {URL}/socket")
    assert result.ok().splitlines() == ["agentrt: denied [record]: a recording holds no WebSocket", "426"]
    assert "only what a recording can hold" in result.err and "again" not in result.err


def test_a_replay_asks_nobody(replay, file):
    write_recording(file, ("/", "", "found"))
    assert replay(f"curl -s --max-time 10 {URL}/ https://{OTHER}/; echo \" $?\"", "--ask").ok() == "found 6"


def test_a_replay_keeps_the_policy(record, replay, root_sandbox, configure):
    script = f"{CURL} -X DELETE {URL}/a"
    assert record(script).ok() == "/a"
    configure(root_sandbox, credentials=[{"env": "TOKEN", "file": "/missing", "hosts": [HOST], "methods": ["GET"]}])
    assert "[credential-limit]" in replay(script, "--redact").ok()


def test_what_cannot_be_recorded_does_not_pass(record, service, file):
    service.answer = lambda exchange: exchange.reply(b"x" * (65 << 20 if exchange.path == "/large" else 1))
    result = record(f"{CURL} -H 'Connection: Upgrade' -H 'Upgrade: websocket' -w '%{{http_code}}\\n' {URL}/socket; "
                    f"{CURL} -o /dev/null {URL}/large; echo $?; {CURL} {URL}/small")
    assert result.ok().splitlines() == ["agentrt: denied [record]: a recording holds no WebSocket", "426", "18", "x"]
    assert "larger than 64 MiB" in result.err
    assert [entry["request"]["url"] for entry in entries(file)] == [f"{URL}/small"]


def test_a_full_disk_leaves_a_whole_file(record, service, host_mount, tmp):
    (tmp / "small").mkdir()
    host_mount("-t", "tmpfs", "-o", "size=16k", "tmpfs", tmp / "small")
    service.answer = lambda exchange: exchange.reply("x" * int(exchange.path[1:]))
    result = record(f"{CURL} {URL}/1; {CURL} -o /dev/null {URL}/30000; echo $?", "--record", tmp / "small/run.har")
    assert result.ok() == "x18" and "no space left" in result.err.lower()
    assert len(entries(tmp / "small/run.har")) == 1


def test_the_key_records_each_container_in_a_directory(record, tmp):
    (folder := tmp / "recordings").mkdir()
    for path in ("/a", "/b"):
        record(f"{CURL} {URL}{path}", "--env", "A=1", network={"record": str(folder)}).ok()
    assert sorted(entries(file)[0]["request"]["url"] for file in folder.iterdir()) == [f"{URL}/a", f"{URL}/b"]
    record("true", "--ro", folder, network={"record": str(folder)}).failed("refused by policy")


def test_only_an_unused_recording_is_replaced(record, root_sandbox, file):
    record(f"{CURL} {URL}/a").ok()
    running = root_sandbox.start(f"{CURL} {URL}/b", "--record", file)
    record("true").error("another container is recording")
    assert running.communicate("\n")[0] == "/b"
    assert [entry["request"]["url"] for entry in entries(file)] == [f"{URL}/b"]

    file.write_text("notes")
    record("true").error("is not a recording")
    (link := file.with_name("link")).symlink_to(file)
    record("true", "--record", link).error("is a symlink")
    assert file.read_text() == "notes"


def test_a_symlink_in_the_workspace_does_not_choose_the_place(record, workspace, home):
    (workspace / "out").symlink_to(home)
    record("true", "--workspace", workspace, "--record", workspace / "out/run.har").error("could have planted")
    assert not (home / "run.har").exists()


@pytest.mark.parametrize("content, problem", [
    ('{"log": {"entries": [', "line 1, column 21: invalid JSON: premature EOF; it is cut short"),
    ('{"entries": []}', "log"),
    ('{"log": {"entries": [{"request": {"method": "GET", "url": "https://a.example.com/"}, "response": '
     '{"status": 200, "headers": [{"name": "a", "value": "b\\r\\nc: d"}]}}]}}', "line break"),
    ('{"log": {"entries": [{"request": {"method": "GET", "url": "https://a.example.com/"}, "response": '
     '{"status": 200, "content": {"encoding": "base64", "text": "!"}}}]}}', "base64"),
    ('{"log": {"entries": [{"request": {"method": "GET", "url": "https://a.example.com/"}, "response": '
     '{"status": 200, "content": {"text": "café"}}}]}}', "log.entries[0].response.content.text: it is not UTF-8")])
def test_a_damaged_file_is_named(root_sandbox, file, content, problem):
    file.write_text(content, encoding="cp1252")
    root_sandbox.sh("echo ran", "--replay", file).error(f"agentrt: --replay: {file}: ", problem)


def test_a_file_past_a_limit_is_refused(root_sandbox, file):
    write_recording(file, *((f".{number}.example.com/", "", "") for number in range(257)))
    root_sandbox.sh("true", "--replay", file).error("more than 256 hosts")
    os.truncate(file, (256 << 20) + 1)
    root_sandbox.sh("true", "--replay", file).error("larger than 256 MiB")


def test_a_recording_does_not_grow_past_what_a_replay_reads(root_sandbox, service, configure, file, capfd):
    configure(root_sandbox, {"requests": [{"hosts": [HOST]}]})
    running = root_sandbox.start(f"curl -s {URL}/", "--record", file)
    with open(file, "r+b") as sparse:
        sparse.seek((256 << 20) - 100)
        sparse.write(b"\n]}}\n")
    running.communicate("\n")
    assert "would be larger than 256 MiB" in capfd.readouterr().err
    assert file.stat().st_size < 256 << 20


def test_flags_that_cannot_work_are_refused(root_sandbox, file):
    root_sandbox.sh("true", "--replay", file).error(f"agentrt: --replay: {file}: no such file")
    root_sandbox.sh("true", "--record", file).error("nothing would be recorded")
    assert not file.exists()
    write_recording(file)
    for flags, problem in [(["--record", file], "exclude each other"), (["--host-port", "8000"], "no way out"),
                           (["--replay-ignore", "/(/"], "regular expression")]:
        root_sandbox.sh("true", "--replay", file, *flags).error(problem)
    root_sandbox.sh("true", "--replay-ignore", "a").error("add --replay")


def test_a_session_replays_only_when_it_is_asked_to(sandbox, session, file):
    write_recording(file, ("/", "", "found"))
    assert sandbox.sh(f"curl -sS {URL}/", *session, "--replay", file).ok() == "found"
    assert sandbox.sh(f"curl -s {URL}/ || echo closed", *session, "--keep").ok() == "closed"
    sandbox.sh("true", *session, "--replay", file).error("--replay must start it")
