"""Where things are, as tests/run and tests/support/isolate set them."""
import os
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("AGENTRT_BUILD", TESTS.parent / "build"))
CGROUP = os.environ.get("TEST_CGROUP", "/agentrt-test")
SCRATCH = os.environ.get("TEST_SCRATCH")
ISOLATED = SCRATCH is not None
OWN_SYSTEM = "TEST_OWN_SYSTEM" in os.environ
SANITIZED = "TEST_SANITIZED" in os.environ
BROKEN = False  # set by --broken-runtime

# Only there to end a hang; slow hosts can raise it.
TIMEOUT = float(os.environ.get("TEST_TIMEOUT", 20))
