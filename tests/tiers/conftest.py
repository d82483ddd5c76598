"""Each module tier_NAME.py describes one tier to the shared tests; tier_native.py shows how."""
import importlib
from pathlib import Path

import pytest

from harness.policy import write_policy
from integration.conftest import (  # noqa: F401
    agentrt, bundle, config_only, host_mount, logged, make_bundle, make_runtime, outside, pod, teardown)
from tiers import tier_native

NAMES = sorted(path.stem.removeprefix("tier_") for path in Path(__file__).parent.glob("tier_*.py"))


class Tier:
    """What a module leaves out is as for the native tier."""

    def __init__(self, name, folder):
        self.name = name
        self._module = importlib.import_module(f"tiers.tier_{name}")
        folder.mkdir(exist_ok=True)  # a tier that was skipped is tried again
        self.keys = {"isolation": name, **self.prepare(folder)}
        self.program = folder / "job"
        self.compile_job(Path(__file__).with_name("job.c"), self.program)

    def __getattr__(self, name):
        return getattr(self._module if hasattr(self._module, name) else tier_native, name)


@pytest.fixture(scope="session")
def prepared_tiers():
    return {}


@pytest.fixture(params=NAMES)
def tier_name(request):
    """The tests of a single tier override this."""
    return request.param


@pytest.fixture
def tier(tier_name, prepared_tiers, session_tmp):
    if tier_name not in prepared_tiers:
        prepared_tiers[tier_name] = Tier(tier_name, session_tmp / tier_name)
    return prepared_tiers[tier_name]


@pytest.fixture
def configure(agentrt, tier, tmp):  # noqa: F811
    """Makes the default profile one of this tier, with these keys too."""
    def write(**keys):
        agentrt.flags = ["--policy", write_policy(tmp, {"audit": {"path": str(tmp / "audit.jsonl")},
                                                        "profiles": {"default": {**tier.keys, **keys}}})]
    write()
    return write


@pytest.fixture
def job(bundle, tier, configure):  # noqa: F811
    """Returns the bundle, set to run these steps of job.c in the tier."""
    (bundle.rootfs / "bin/job").hardlink_to(tier.program)
    return lambda *steps: bundle.command("job", *steps)
