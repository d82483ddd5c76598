"""Credentials in URLs: the key `query`, and redirects to presigned URLs."""
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from harness.service import HOST, SECRET, write_secret

STORE = "other.example.net"
SIGNED = "X-Amz-Credential=KEYID%2F20260101%2Fs3&X-Amz-Signature=5f1c"


def test_a_listed_parameter_carries_it(start, service, logged):
    workload = start(query=["key", "api_key"], paths=["/v1"])
    for form in ("/v1?key={}", "/v1/x?a=%2f&&api_key={}&b", "/v1?api%5Fkey={}"):
        assert workload.request(form.format(workload.token)).body == form.format(workload.token)
        assert service.last.path == form.format(SECRET)
    logged("credential.used", env="TOKEN")
    assert "[credential-limit]" in workload.request(f"/v2?key={workload.token}").body


def test_no_other_part_of_a_url_carries_it(start, service, logged, tmp):
    second = {"env": "SECOND", "file": str(write_secret(tmp / "second", "the-second-value")), "hosts": [HOST]}
    workload = start(query=["appid"], others=[second])
    token = workload.token
    for path in (f"/{token}", f"/?q={token}", f"/?q=appid={token}", f"/x&appid={token}", "/?appid="):
        assert workload.request(path).status == 200
        assert service.last.path == path
    service.requests.clear()
    for query in ("appid=stranger", "APPID=stranger", f"appid={token}&appid=stranger", f"appid={token}x",
                  f"q=stored;appid={token}", f"api_key={token}", f"appid={workload.environment['SECOND']}"):
        assert "[credential-foreign]" in workload.request(f"/?{query}").body, query
    assert "fragment" in workload.request(f"/stored#?appid={token}").body
    assert service.requests == []


def test_the_value_is_escaped_and_scrubbed_in_that_form(start, service, secret_file):
    value = "a+b/c=d&e#f%g-0123"
    write_secret(secret_file, value)
    workload = start(query=["key"])
    sent = quote(value, safe="")
    forms = [value, sent, quote(value), quote(sent, safe=""), "a%2bb%2fc%3dd%26e%23f%25g-0123"]
    service.answer = lambda exchange: exchange.reply(" ".join(forms), headers={"Link": exchange.path})
    response = workload.request(f"/?key={workload.token}")
    assert parse_qs(urlsplit(service.last.path).query) == {"key": [value]}
    assert (response.body.split(), response.headers["Link"]) == ([workload.token] * 5, f"/?key={workload.token}")


def test_many_placeholders_cannot_swell_a_request(start, service, secret_file):
    write_secret(secret_file, "long" * 2048)
    workload = start(query=["key"])
    response = workload.request("/?" + f"key={workload.token}&" * 100)
    assert "[network-protocol]: the head is too long" in response.body
    assert service.requests == []


@pytest.fixture
def redirect(start, service):
    """Has the service redirect a request within the limits. Returns the workload."""
    workload = start(hosts=[HOST, STORE], paths=["/repos"], methods=["GET", "HEAD", "PUT"])

    def to(location, status=302, method="GET"):
        service.answer = lambda exchange: exchange.begin(status, {"Location": location, "Content-Length": 0})
        assert workload.request("/repos/app/file", workload.bearer, method).headers["Location"] == location
        service.answer = lambda exchange: exchange.reply("the file")
        return workload
    return to


def test_a_presigned_url_is_followed_as_it_is_and_without_the_secret(redirect, service):
    for location, host, target in (
            (f"https://{STORE}/a//b%7E?{SIGNED}", STORE, f"/a//b%7E?{SIGNED}"),
            (f"https://{STORE}/%7Erespelt%2f?{SIGNED}", STORE, f"/~respelt%2F?{SIGNED}"),
            (f"HTTPS://{STORE.upper()}:443?{SIGNED}#part", STORE, f"/?{SIGNED}"),
            (f"//{STORE}/azure?sv=1&sig=5f1c", STORE, "/azure?sv=1&sig=5f1c"),
            (f"/blobs/1?{SIGNED}", HOST, f"/blobs/1?{SIGNED}"),
            (f"../../blobs/2?{SIGNED}", HOST, f"/blobs/2?{SIGNED}")):
        workload = redirect(location)
        for headers in ({}, workload.bearer):
            assert workload.request(target, headers, host=host).body == "the file", location
            assert (service.last.path, service.last.headers["Authorization"]) == (target, None)


def test_within_the_limits_it_gets_the_secret_too(redirect, service):
    workload = redirect(f"/repos/blob?{SIGNED}")
    assert workload.request(f"/repos/blob?{SIGNED}", workload.bearer).body == "the file"
    assert service.last.headers["Authorization"] == f"Bearer {SECRET}"


def test_a_redirect_opens_only_its_own_url(redirect, service, agentrt, set_policy):
    target = f"/blob?{SIGNED}"
    workload = redirect(target)
    for other, how in ((target.replace("KEYID", "STRANGER"), {}), (target + "&more", {}), (f"/repos?{SIGNED}", {}),
                       (target, {"host": STORE}), (target, {"method": "PUT"}),
                       (target, {"headers": {"X-HTTP-Method-Override": "PUT"}}),
                       (target, {"headers": {"Authorization": "Bearer of-a-stranger"}})):
        assert "[credential-foreign]" in workload.request(other, **how).body, (other, how)
    assert "[credential-limit]" in redirect("/unsigned?a=1").request("/unsigned?a=1").body
    assert "[credential-foreign]" in redirect(f"{target}&api_key=x").request(f"{target}&api_key=x").body
    assert "[credential-foreign]" in redirect(f"/created?{SIGNED}", 201).request(f"/created?{SIGNED}").body

    assert workload.request(target).body == "the file"
    set_policy(paths=["/less"])
    agentrt("policy", "reload", workload.container.id).ok()
    workload.trust()
    assert "[credential-foreign]" in workload.request(target).body


def test_the_method_after_a_redirect(redirect):
    for status, first, then, result in ((307, "PUT", "PUT", 200), (303, "PUT", "PUT", 403), (303, "PUT", "GET", 200),
                                        (308, "HEAD", "GET", 200), (307, "GET", "PUT", 403)):
        target = f"/{status}/{first}?{SIGNED}"
        assert redirect(target, status, first).request(target, {}, then).status == result, (status, first, then)
