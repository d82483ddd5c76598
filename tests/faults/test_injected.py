"""Whatever fails or is killed, `delete --force` leaves nothing, and the id can be used again."""
import itertools
import os
import re

import pytest

VERBS = ["create", "start", "exec", "delete"]
# A prime, so that no loop's allocations are always stepped over.
STRIDE = 1 if os.environ.get("TEST_THOROUGH") else 23


def inject(subject, verb, fault):
    subject.prepare_for(verb)
    code, output = subject.do(verb, fault)
    return code, output.replace("<fault>\n", ""), "<fault>" in output


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("kind", ["fail", "kill"])
def test_at_every_step(subject, verb, kind):
    subject.prepare_for(verb)
    steps = dict.fromkeys(re.findall(r"\d ms  (.*)", subject.do(verb, flags=["--debug"])[1]))
    subject.remove()
    assert len(steps) >= 3
    for step in steps:
        code, output, was_hit = inject(subject, verb, f"{kind} {step}")
        assert was_hit and code != 0, (step, output)
        if kind == "fail":
            assert f"{step}: injected" in output and len(output.splitlines()) == 1, (step, output)
        if kind == "fail" and verb in subject.pid_files:
            assert not subject.pid_files[verb].exists(), step
        if kind == "fail" and verb == "create":
            subject.assert_gone(step)
        subject.remove(step)
    print(f"{len(steps)} faults")


@pytest.mark.slow
@pytest.mark.parametrize("verb", VERBS)
def test_at_every_allocation(subject, verb):
    if os.environ.get("TEST_SANITIZED"):
        pytest.skip("AddressSanitizer has its own malloc")
    subject.prepare_for("delete")  # fills the cache
    subject.remove()
    for count, number in enumerate(itertools.count(1, STRIDE)):
        code, output, was_hit = inject(subject, verb, f"memory {number}")
        assert code == 0 or (was_hit and code > 0 and output), (number, code, output)
        if code == 0 and verb == "create":
            assert subject.do("start")[0] == 0
            status = subject.runtime("exec", subject.id, "cat", "/proc/1/status").ok()
            assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status, number
        subject.remove(number)
        if not was_hit:
            break
    assert count > 0
    print(f"{count} faults")
