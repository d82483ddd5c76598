"""docs/reference/gvisor.md says which jobs work under gVisor. This runs that table."""
import os
import re

import pytest

from harness import lane
from harness.jobs import JOBS
from harness.policy import write_policy
from tiers import tier_gvisor
from workloads import test_workloads
from workloads.test_workloads import run_job  # noqa: F401

PROFILES = ["default", "workbench"]
# As in the native tier, but for these.
OBSTACLES = {
    **test_workloads.OBSTACLES,
    "write-to-workdir": "'/app/file': Permission denied",
    "no-aslr": "failed to set personality.*: (Operation not permitted|Invalid argument)",
}


def documented():
    rows = re.findall(r"^\| (`.*`) \| (yes|no) \| (yes|no) \|",
                      (lane.TESTS.parent / "docs/reference/gvisor.md").read_text(),
                      re.MULTILINE)
    return {(job, profile): answer == "yes" for jobs, *answers in rows for job in re.findall("`(.*?)`", jobs)
            for profile, answer in zip(PROFILES, answers)}


@pytest.mark.no_runtime("it compares the manual's table with the list of jobs")
def test_the_table_lists_every_job():
    assert {job for job, _ in documented()} == set(JOBS)


@pytest.mark.skipif(not os.environ.get("TEST_THOROUGH"),
                    reason="the jobs under gVisor; run: TEST_THOROUGH=1 tests/run workloads")
@pytest.mark.parametrize("job, profile", documented())
def test_job(run_job, tmp, job, profile):  # noqa: F811
    policy = write_policy(tmp, {"profiles": {profile: {"isolation": "gvisor", **tier_gvisor.prepare(tmp)}}})
    if profile == "workbench":  # as under runc, Git refuses a repository of another user's
        os.chown(next(tmp.glob("*/workspace")), 0, 0)
    result = run_job(job, "--policy", policy, "--profile", profile)
    assert "agentrt: the tier" not in result.err
    assert (result.code == 0) == documented()[job, profile], result
    assert result.code == 0 or re.search(OBSTACLES[job], result.err), result
