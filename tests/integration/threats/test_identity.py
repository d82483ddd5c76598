"""The wrong identity: CVE-2016-3697, CVE-2022-29162."""
import pytest

from harness import command, procfs

BAD_NUMBERS = ["1x", "-1", "4294967295", "4294967296", "18446744073709551616", " 1", "0x10", "1e3", "app"]


def test_bad_number_in_a_flag(runtime, bundle):
    container = runtime.launch(bundle)
    for number in BAD_NUMBERS:
        for flags in (["-u", number], ["-u", f"2000:{number}"], ["-g", number]):
            result = container.exec("id", flags=flags)
            result.error("expected an id", f'got "{number}"')
            assert result.out == "", flags


@pytest.mark.parametrize("user", [":", "2000:", ":2000", "1:2:3"])
def test_malformed_user(runtime, bundle, user):
    runtime.launch(bundle).exec("id", flags=["-u", user]).error("--user: expected an id")


@pytest.mark.parametrize("value", ["1000", -1, 4294967295, 4294967296, 1 << 64, 1000.5, True, [1000]], ids=repr)
@pytest.mark.parametrize("field", ["uid", "gid", "additionalGids"])
def test_bad_number_in_a_document(runtime, bundle, field, value):
    container = runtime.launch(bundle)
    bundle.set(f"process.user.{field}", [value] if field == "additionalGids" else value)
    container.exec_process(bundle.process).error(f"user.{field}")
    container.delete("--force").ok()
    runtime.try_create(bundle).error(f"process.user.{field}")


def test_second_uid_key_cannot_slip_past_policy(agentrt, bundle):
    text = (bundle.command("id", "-u").save() / "config.json").read_text()
    (bundle.path / "config.json").write_text(text.replace('"uid": 0', '"uid": 2000, "uid": 0'))
    agentrt("run", "--bundle", bundle.path, bundle.id).error('duplicate key "uid"')


def test_number_is_never_looked_up_as_a_name(runtime, bundle):
    bundle.add_file("/etc/passwd", "2000:x:0:0::/:/bin/sh\n")
    bundle.add_file("/etc/group", "2000:x:0:\n")
    bundle.set("process.user", {"uid": 2000, "gid": 2000})
    assert runtime.sh(bundle, "id -u; id -G").split() == ["2000", "2000"]
    assert runtime.launch(bundle).sh("id -u; id -G", ["-u", "2000:2000"]).split() == ["2000", "2000"]


@pytest.mark.parametrize("flags", [[], ["--cap", "CAP_KILL"], ["-u", "2000"]], ids=["plain", "cap", "user"])
def test_inheritable_and_ambient_sets_stay_empty(runtime, bundle, flags):
    container = runtime.launch(bundle)
    for status in (procfs.status_of(container.pid),
                   procfs.parse_status(container.sh("cat /proc/self/status", flags))):
        assert (int(status["CapInh"], 16), int(status["CapAmb"], 16)) == (0, 0)


def test_callers_inheritable_and_ambient_sets_do_not_pass(runtime, bundle):
    argv = runtime.argv("run", "--bundle", bundle.command("cat", "/proc/self/status").save(), bundle.id)
    status = procfs.parse_status(command.run(["setpriv", "--inh-caps=+kill", "--ambient-caps=+kill", *argv]).ok())
    assert (int(status["CapInh"], 16), int(status["CapAmb"], 16)) == (0, 0)


@pytest.mark.parametrize("flags", [["-u", "0"], ["-u", "00:00"], ["-u", "0", "-g", "0"]], ids=" ".join)
def test_policy_comes_after_the_flags(agentrt, bundle, flags):
    assert "0" not in agentrt.launch(bundle).sh("id -u; id -G", flags).split()
