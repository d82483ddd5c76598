"""Where the real value is put in, where it is not, and which requests are refused."""
import json
import ssl

import pytest

from harness.hosts import PROXY_PORT, TLS_PORT
from harness.network import WEB
from harness.service import HOST, SECRET, basic, write_secret
from harness.workload import head

OTHER = "other.example.net"
STRANGER = "stranger-0123456789abcdef0123456789"


def test_the_value_is_put_in(workload, service, logged):
    for name, form in (("Authorization", "Bearer {}".format), ("authorization", "token {}".format),
                       ("X-Api-Key", str), ("Cookie", "session={}".format),
                       ("Cookie", "__Secure-a-long-name.session-token={}".format),
                       ("Authorization", lambda value: basic("git", value)),
                       ("Authorization", lambda value: basic(value, "")),
                       ("Authorization", lambda value: basic("somebody.with.a.long.name@example.com", value))):
        assert workload.request("/", {name: form(workload.token)}).status == 200
        assert service.last.headers.get_all(name) == [form(SECRET)]
    assert logged("credential.used", id=workload.container.id, env="TOKEN", host=HOST)["count"] >= 1


def test_not_where_a_server_would_store_it(workload, service):
    token = workload.token
    stored = dict.fromkeys(["User-Agent", "Referer", "Origin", "Range", "Content-Type", "Content-Disposition",
                            "Accept", "Accept-Language", "If-None-Match", "Slug",
                            "Access-Control-Request-Headers"], token)
    headers = {**workload.bearer, **stored, "Content-Length": len(token)}
    assert workload.send(head(f"/{token}?q={token}", headers, "POST") + token).status == 200
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}"
    assert {name: service.last.headers[name] for name in stored} == stored
    assert (service.last.path, service.last.body) == (f"/{token}?q={token}", token.encode())


def test_not_for_another_host_or_port_or_in_clear_text(start, service, tmp):
    workload = start(allow=[OTHER, "tenant.example.net", HOST, f"{HOST}:{TLS_PORT}"])
    for where in ({"host": OTHER}, {"host": "tenant.example.net"}, {"port": TLS_PORT}, {"port": 80}):
        assert workload.request("/", workload.bearer, **where).status == 200
        assert service.last.headers["Authorization"] == f"Bearer {workload.token}"
    assert "credential.used" not in (tmp / "audit.jsonl").read_text()


def test_a_credential_opens_only_its_own_port(workload, service, logged):
    for port in (80, TLS_PORT):
        with pytest.raises(OSError):
            workload.request("/", workload.bearer, port=port)
        logged("net.denied", host=HOST, port=port, rule="network")
    assert service.requests == []


def test_not_after_a_redirect(start, service):
    workload = start(allow=[OTHER])
    service.answer = lambda exchange: exchange.reply("", 302, {"Location": f"https://{OTHER}/next"})
    response = workload.request("/", workload.bearer)
    assert (response.status, response.headers["Location"]) == (302, f"https://{OTHER}/next")
    workload.request("/next", workload.bearer, host=OTHER)
    assert [request.headers["Authorization"] for request in service.requests] == [
        f"Bearer {SECRET}", f"Bearer {workload.token}"]


def test_not_with_another_host_header_or_server_name(hosts, start, service, logged):
    tenant = "tenant.example.net"
    workload = start(allow=[tenant])
    assert workload.send(head("/", workload.bearer, host=tenant)).status == 403
    logged("net.denied", rule="host-mismatch")
    for text in (head(f"https://{tenant}/", workload.bearer), head("/", {**workload.bearer, "host": tenant}),
                 head("/", workload.bearer).replace(f"Host: {HOST}\r\n", "")):
        assert workload.send(text).status in (400, 403), text
    # The broker's certificate is for the host that was dialled, whichever name the client asks for.
    with pytest.raises(ssl.SSLCertVerificationError, match=f"not valid for '{tenant}'"):
        workload.connect(HOST, server_name=tenant)
    hosts.names[tenant] = hosts.names[OTHER]
    with pytest.raises((ConnectionError, ssl.SSLEOFError)):
        workload.connect(tenant, server_name=HOST)
    assert service.requests == []

    connection = workload.connect()
    assert connection.request("/", workload.bearer).status == 200
    connection.host = tenant
    assert connection.request("/", workload.bearer).status == 403
    assert len(service.requests) == 1

    connection = workload.connect(tenant)
    connection.host = HOST
    connection.request("/", workload.bearer)
    assert service.last.headers["Authorization"] == f"Bearer {workload.token}"


def test_wildcards_and_ports(start, service):
    workload = start(hosts=["*.cdn.example.com", f"{HOST}:{TLS_PORT}"])
    service.demand_secret()
    assert workload.request("/", workload.bearer, host="a.cdn.example.com").body == "welcome"
    assert workload.request("/", workload.bearer, port=TLS_PORT).body == "welcome"
    assert workload.pod.resolve("cdn.example.com") is None


@pytest.mark.parametrize("network", [{"mode": "public"}, {"upstreamProxy": f"http://{WEB}:{PROXY_PORT}"}], ids=str)
def test_with_other_network_settings(start, service, hosts, network):
    workload = start(network=network)
    service.demand_secret()
    assert workload.request("/", workload.bearer).body == "welcome"
    assert hosts.tunnels == ([f"{HOST}:443"] if "upstreamProxy" in network else [])


def test_an_internal_address_needs_its_own_entry(start, hosts, logged):
    workload = start(hosts=["inside.example.com"])
    with pytest.raises(OSError):
        workload.request("/", workload.bearer, host="inside.example.com")
    logged("net.denied", host="inside.example.com", rule="internal-address")
    assert hosts.connections == []


def test_each_credential_has_its_own_hosts(start, service, tmp):
    second = write_secret(tmp / "second", "the-second-value")
    workload = start(others=[{"env": "SECOND", "file": str(second), "hosts": [OTHER]}])
    placeholder = workload.environment["SECOND"]
    assert workload.request("/", {"X-Api-Key": placeholder}).status == 403
    assert workload.request("/", {"X-Api-Key": placeholder, "X-Note": workload.token}, host=OTHER).status == 200
    assert [(seen.headers["X-Api-Key"], seen.headers["X-Note"]) for seen in service.requests] == [
        ("the-second-value", workload.token)]


def test_foreign_credentials_are_refused(workload, service, logged):
    token = workload.token
    for headers in ({"Authorization": f"Bearer {STRANGER}"}, {"Authorization": basic("git", STRANGER)},
                    {"Authorization": basic(STRANGER, token)}, {"Authorization": f"Bearer {STRANGER} {token}"},
                    {"Authorization": f"Bearer {token}x"}, {"Authorization": "Basic !"},
                    *({**workload.bearer, name: STRANGER} for name in (
                        "authorization", "Proxy-Authorization", "X-Api-Key", "Private-Token", "X-Client-Secret",
                        "X-Password"))):
        response = workload.request("/", headers)
        assert response.status == 403 and "credential" in response.body, headers
    for query in ("access_token", "a=1&api_key", "access%5Ftoken"):
        assert workload.request(f"/?{query}={STRANGER}", workload.bearer).status == 403, query
    assert service.requests == []
    logged("net.denied", host=HOST, rule="credential-foreign")


def test_cookies_are_dropped(workload, service):
    service.answer = lambda exchange: exchange.reply(headers={"Set-Cookie": "session=as-good-as-the-token"})
    for cookie in (f"session={STRANGER}", f"session={STRANGER}; a={workload.token}", f"s=short; a={workload.token}",
                   f"a={workload.token}; session={STRANGER}"):
        response = workload.request("/", {**workload.bearer, "Cookie": cookie})
        assert response.status == 200 and "Set-Cookie" not in response.headers
        assert "Cookie" not in service.last.headers


def test_methods(start, service, logged):
    workload = start(methods=["GET", "POST"])
    assert workload.request("/", workload.bearer, "DELETE").status == 403
    logged("net.denied", host=HOST, rule="credential-limit")
    for name in ("X-HTTP-Method-Override", "X-Method-Override", "X-HTTP-Method"):
        assert workload.request("/", {**workload.bearer, name: "DELETE"}, "POST").status == 403, name
    assert workload.request("/", workload.bearer, "POST").status == 200
    assert [request.method for request in service.requests] == ["POST"]


def test_paths_are_sent_as_judged(start, service):
    workload = start(paths=["/repos/acme"])
    for path, sent in (("/repos/acme",) * 2, ("/repos/acme/app/",) * 2, ("/repos/acme?next=/../x",) * 2,
                       ("/repos/other/../acme/./app", "/repos/acme/app"), ("/repos/%61cme/app", "/repos/acme/app")):
        assert workload.request(path, workload.bearer).status == 200, path
        assert (service.last.path, service.last.headers["Authorization"]) == (sent, f"Bearer {SECRET}")


def test_paths_that_lead_elsewhere(start, service, logged):
    workload = start(paths=["/repos/acme"])
    for path in ("/", "/repos", "/repos/acme2", "/repos/ACME", "/other?/repos/acme", *("/repos/acme/" + end for end in (
            "..", "../other", "%2e%2E/other", "..%2Fother", "..%5Cother", "..\\other", "..;/other", "%252e%252e/x"))):
        assert workload.request(path, workload.bearer).status in (400, 403), path
    assert workload.request("/repos/acme", {**workload.bearer, "X-HTTP-Method-Override": "PUT"}).status == 403
    assert service.requests == []
    logged("net.denied", host=HOST, rule="credential-limit")


@pytest.mark.parametrize("key", ["methods", "paths"])
def test_an_empty_limit_allows_nothing(start, agentrt, set_policy, service, key):
    workload = start(**{key: []})
    for headers in (workload.bearer, {}):
        assert "[credential-limit]" in workload.request("/", headers).body
    assert service.requests == []
    assert json.loads(agentrt("policy", "show").ok())["credentials"][0][key] == []
    assert f'"{key}" is empty' in agentrt("policy", "check").err

    for keys, status in (({}, 200), ({key: []}, 403)):
        set_policy(**keys)
        agentrt("policy", "reload", workload.container.id).ok()
        workload.trust()
        assert workload.request("/", workload.bearer).status == status


def test_escaped_paths_keep_their_escapes(start, service):
    workload = start(paths=["/@acme", "/projects/group%2fapp", "/caf\u00e9"])
    for path in ("/@acme%2fname", "/%40acme%2Fname", "/@acme/name/-/name-1.0.0.tgz", "/projects/group%2Fapp/issues",
                 "/caf%C3%A9"):
        assert workload.request(path, workload.bearer).status == 200, path
        assert (service.last.path, service.last.headers["Authorization"]) == (path, f"Bearer {SECRET}")
    for path in ("/@acme%2f..%2fother", "/@acme2%2fname", "/@acme%2f.%09.%2fother", "/projects/group/app"):
        assert "[credential-limit]" in workload.request(path, workload.bearer).body, path


def test_headers_that_name_another_path_or_host_are_dropped(workload, service):
    names = ["X-Original-URL", "X-Rewrite-URL", "X-Forwarded-Host", "Forwarded"]
    assert workload.request("/", {**workload.bearer, **dict.fromkeys(names, "/other")}).status == 200
    assert [name for name in names if name in service.last.headers] == []


@pytest.mark.parametrize("allow, outside_the_limits", [([], 403), ([HOST], 200)])
def test_a_request_without_a_placeholder(start, service, allow, outside_the_limits):
    workload = start(allow=allow, paths=["/inside"])
    assert workload.request("/inside").status == 200
    assert workload.request("/outside").status == outside_the_limits
    assert workload.request("/outside", workload.bearer).status == 403
    assert not any(SECRET in str(request.headers) for request in service.requests)


def test_a_listed_header_carries_it(start, service):
    workload = start(headers=["X-Licence"])
    assert workload.request("/", {"x-licence": workload.token, "X-Page-Token": "5"}).status == 200
    assert (service.last.headers["X-Licence"], service.last.headers["X-Page-Token"]) == (SECRET, "5")
    assert workload.request("/", {"X-Licence": STRANGER}).status == 403


def test_the_port_in_host_is_the_real_one(workload, service):
    assert workload.send(f"GET / HTTP/1.1\r\nHost: {HOST}:81\r\n\r\n").status == 200
    assert service.last.headers.get_all("Host") == [HOST]


def test_a_service_by_its_short_name_does_not_avoid_the_broker(start, make_bundle, pod, hosts, service, tmp):
    short, domain = HOST.split(".", 1)
    (tmp / "resolv.conf").write_text(f"{hosts.resolv_conf.read_text()}search {domain}\n")
    bundle = make_bundle().namespace("network", pod.path).bind(tmp / "resolv.conf", "/etc/resolv.conf")
    bundle.add_file("/etc/ssl/certs/ca-certificates.crt", hosts.certificate.read_text())
    workload = start(bundle, network={"services": [short]})
    assert workload.request("/", workload.bearer).status == 200
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}"
