"""Real clients of HTTP/2 and gRPC in a container, with nothing set up but the credential."""
import base64
import os
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest

from harness import http2
from harness.service import HOST, SECRET, write_secret

GRPC_PORT = 8443
GRPC_SERVER = """
import concurrent.futures, grpc, sys
key, certificate, secret, port = sys.argv[1:]

def chat(requests, context):
    sent = dict(context.invocation_metadata()).get("authorization")
    if sent != f"Bearer {secret}":
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "who is it?")
    context.set_trailing_metadata([("echo", sent)])
    if "squeeze" in dict(context.invocation_metadata()):
        context.set_compression(grpc.Compression.Gzip)
    for request in requests:
        if request == b"fail":
            context.abort(grpc.StatusCode.NOT_FOUND, f"nothing for {secret}")
        yield f"<{secret}>".encode() if request == b"tell" else request.upper()

handlers = {"Chat": grpc.stream_stream_rpc_method_handler(chat)}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(4),
                     [grpc.method_handlers_generic_handler(name, handlers) for name in ("test.Open", "test.Closed")])
pair = open(key, "rb").read(), open(certificate, "rb").read()
server.add_secure_port(f"[::]:{port}", grpc.ssl_server_credentials([pair]))
server.start()
print("up", flush=True)
server.wait_for_termination()
"""
GRPC_CLIENT = """
import grpc, os, queue, sys
channel = grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials())
bearer = [("authorization", "Bearer " + os.environ["TOKEN"])]

def call(messages, metadata=bearer, service="Open"):
    return channel.stream_stream(f"/test.{service}/Chat")(messages, metadata=metadata, timeout=30)

# Each is sent only when the one before it has been answered.
outbox = queue.Queue()
replies = call(iter(outbox.get, None))
for message in (b"one", b"", b"two", b"tell", b"x" * 1000000):
    outbox.put(message)
    reply = next(replies)
    print(len(reply), reply[:40].decode())
outbox.put(None)
print(list(replies), replies.code().name, dict(replies.trailing_metadata())["echo"])
print(sum(1 for _ in call(iter([b"a"] * 1500))))

for failing in (call(iter([b"fail"])), call(iter([b"a"]), []), call(iter([b"a"]), service="Closed"),
                call(iter([b"a" * 1000]), bearer + [("squeeze", "yes")])):
    print(failing.code().name, failing.details())
"""
NODE = """
const session = require("http2").connect("https://" + process.argv[1]);
session.request({":path": "/node", authorization: "Bearer " + process.env.TOKEN})
    .on("end", () => session.close()).pipe(process.stdout);
"""


@pytest.fixture
def with_programs(make_member):
    """A bundle with the host's programs."""
    bundle = make_member().bind("/usr", "/usr", "ro")
    for folder in Path("/").glob("lib*"):
        if folder.is_symlink():
            bundle.add_link(str(folder), os.readlink(folder))
        else:
            bundle.bind(folder, folder, "ro")
    return bundle


@pytest.fixture
def grpc_server(hosts):
    with subprocess.Popen(["nsenter", f"--net={hosts.world.path}", "/usr/bin/python3", "-c", GRPC_SERVER,
                           hosts.certificate.with_name("key.pem"), hosts.certificate, SECRET, str(GRPC_PORT)],
                          stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline() == "up\n"
            yield f"{HOST}:{GRPC_PORT}"
        finally:
            server.kill()


def test_grpc_streams_both_ways(start, with_programs, grpc_server, logged):
    workload = start(with_programs, hosts=[grpc_server], paths=["/test.Open"])
    token = workload.token
    assert workload.container.exec("/usr/bin/python3", "-c", GRPC_CLIENT, grpc_server).ok().splitlines() == [
        "3 ONE", "0 ", "3 TWO", f"{len(SECRET) + 2} <{token[:len(SECRET)]}>", "1000000 " + "X" * 40,
        f"[] OK Bearer {token}", "1500", f"NOT_FOUND nothing for {token}", "UNAUTHENTICATED who is it?",
        "PERMISSION_DENIED agentrt: denied [credential-limit]: POST /test.Closed/Chat is beyond the credential's "
        "limits",
        "INTERNAL agentrt: denied [network-protocol]: a gRPC message is compressed, and might hold the real value"]
    logged("credential.used", env="TOKEN")


def test_a_compressed_grpc_message_is_refused(workload, hosts, logged):
    server, grpc = http2.Server(hosts), {"content-type": "application/grpc"}
    server.answer = lambda peer, request: peer.send(request.stream, {":status": 200, **grpc}, b"\1\0\0\0\1x",
                                                    {"grpc-status": "0"})
    client = http2.Client(workload)
    assert client.request("/", grpc, "POST", b"").body == b"\1\0\0\0\1x"
    response = client.request("/", workload.bearer | grpc | {"grpc-accept-encoding": "gzip"}, "POST", b"")
    assert (response.body, response.trailers["grpc-status"]) == (b"", "13")
    assert server.requests[-1].headers["grpc-accept-encoding"] == "identity"
    assert "gRPC message is compressed" in logged("net.denied", rule="network-protocol")["reason"]


def test_no_content_type_lets_a_compressed_message_pass(workload, hosts):
    server, client = http2.Server(hosts), http2.Client(workload)
    for kind, encoding in (("grpc", "grpc-encoding"), ("grpc-web-text", "grpc-encoding"),
                           ("connect+proto", "connect-content-encoding")):
        headers = {":status": 200, "content-type": f"application/{kind}", encoding: "gzip"}
        server.answer = lambda peer, request: peer.send(request.stream, headers, b"\1\0\0\0\6packed")
        asked = {"content-type": "application/grpcx", "connect-accept-encoding": "gzip"}
        response = client.request("/", workload.bearer | asked, "POST", b"")
        assert b"packed" not in response.body and "is compressed" in f"{response.body} {response.trailers}"
        assert "connect-accept-encoding" not in server.requests[-1].headers


def test_grpc_metadata_is_scrubbed_in_its_encodings(workload, hosts, secret_file):
    secret = "real|5f1c9e7a%40b2d863"
    write_secret(secret_file, secret)
    server, client = http2.Server(hosts), http2.Client(workload)
    escaped = secret.replace("%", "%25")
    for form in (secret, escaped, escaped.replace("|", "%7c")):
        fields = {"grpc-message": f"100%25 caf%C3%A9+%0D%0A{form}", "a-bin": base64.b64encode(secret.encode()).decode()}
        server.answer = lambda peer, request: peer.send(request.stream, {":status": 200, **fields}, b"", fields)
        response = client.request("/", workload.bearer)
        for received in (response.headers, response.trailers):
            assert unquote(received["grpc-message"]) == f"100% caf\xe9+\r\n{workload.token}"
            assert received["a-bin"].startswith(workload.token)


def test_curl_gets_an_answer_to_a_request_that_met_a_closing_connection(start, with_programs, hosts, service):
    def answer(peer, request):
        if request.stream > 1:
            raise ConnectionResetError("idle for too long")
        echo_path(peer, request)
    server, container = http2.Server(hosts), start(with_programs).container
    echo_path, server.answer = server.answer, answer
    curl = f"/usr/bin/curl -s https://{HOST}/a https://{HOST}/b"
    assert container.sh(f"{curl} -w ' %{{http_code}} %{{num_connects}} '; echo $?") == "/a 200 1 /b 200 0 0"
    container.sh(f"{curl} -d once; true")
    assert [request.headers[":path"] for request in server.requests if request.body] == ["/a", "/b"]


def test_curl_uploads_and_takes_answers_without_a_body(start, with_programs, hosts, service):
    server, container = http2.Server(hosts), start(with_programs).container
    curl = f"/usr/bin/curl -sS -o /dev/null -w '%{{http_version}} %{{http_code}}' https://{HOST}/"
    for status, flags in ((204, "-T - -H 'Expect: 100-continue' --expect100-timeout 0.1"), (304, ""), (200, "-I")):
        server.answer = lambda peer, request: peer.send(request.stream, {":status": status})
        assert container.sh(f"head -c 3000000 /dev/zero | {curl} {flags}") == f"2 {status}"
    assert len(server.requests[0].body) == 3000000


def test_curl_and_node(start, with_programs, hosts, service):
    server, container = http2.Server(hosts), start(with_programs).container
    curl = f"/usr/bin/curl -sS -w ' %{{http_version}} %{{http_code}}' https://{HOST}/curl"
    assert container.sh(curl + ' -H "Authorization: Bearer $TOKEN"') == "/curl 2 200"
    assert container.exec("/usr/bin/node", "-e", NODE, HOST).ok() == "/node"
    assert [request.headers["authorization"] for request in server.requests] == [f"Bearer {SECRET}"] * 2
    refused = container.sh(f"head -c 5000000 /dev/zero | {curl} --data-binary @- -H 'Authorization: Bearer another'")
    assert "[credential-foreign]" in refused and refused.endswith(" 2 403")
