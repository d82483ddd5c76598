import os

import pytest

from harness.policy import use_profile
from harness.service import HOST, SECRET, Service, write_secret
from harness.workload import brokers

FETCH = f'curl -sS -H "Authorization: Bearer $TOKEN" https://{HOST}/'


@pytest.fixture
def secret_file(sandbox, hosts, host_mount, home, tmp):
    """It belongs to whoever runs the sandbox."""
    host_mount("--bind", hosts.resolv_conf, "/etc/resolv.conf")
    file = write_secret(tmp / "secret")
    if sandbox.runtime.launcher:
        os.chown(file, home.stat().st_uid, -1)
    use_profile(sandbox.runtime, tmp, network={"caFile": str(hosts.certificate)},
                credentials=[{"env": "TOKEN", "file": str(file), "hosts": [HOST], "methods": ["GET"]}])
    return file


def test_a_command_uses_a_credential(sandbox, secret_file, hosts):
    Service(hosts).demand_secret(lambda exchange: exchange.reply(f"welcome {SECRET}\n"))
    outcome = sandbox.json(f"echo $TOKEN; {FETCH}; {FETCH} -X DELETE; env; cat {secret_file}")
    placeholder, answer = outcome["stdout"].splitlines()[:2]
    assert answer == f"welcome {placeholder}", outcome
    assert SECRET not in str(outcome)
    assert "credential-limit" in {denial.get("rule") for denial in outcome["denials"]}


def test_a_loose_file_is_named(sandbox, secret_file):
    secret_file.chmod(0o644)
    result = sandbox.sh("true")
    result.error(str(secret_file))
    assert result.code == 125


def test_the_broker_cannot_be_traced_or_dumped(sandbox, secret_file):
    """The kernel then gives root the files in /proc of an ordinary user's process."""
    running = sandbox.runtime.spawn("sandbox", "--", "sh", "-c", "echo up; cat")
    assert running.stdout.readline() == "up\n"
    assert [os.stat(f"/proc/{pid}/mem").st_uid for pid in brokers()] == [0]
    running.stdin.close()
    assert running.wait() == 0


def test_redact_masks_a_credential_that_the_command_found_elsewhere(sandbox, secret_file):
    assert sandbox.sh("cat", "--redact", input=f"a {SECRET} b\n").ok() == "a [REDACTED] b"
