import os
import shutil

import pytest

from harness import command, lane, manual


@pytest.fixture(scope="session")
def built(session_tmp):
    """Installs from a clone as the manual says, and deletes that. Leaves /usr/local and /opt/agentrt installed, and
    returns the packages."""
    if not (manual.CHECKOUT / ".git").exists():
        pytest.skip("clones the checkout, which is no git repository")
    assert lane.OWN_SYSTEM
    clone = session_tmp / "clone"
    command.run(["git", "config", "--global", "safe.directory", "*"]).ok()
    command.run(["git", "clone", "--quiet", f"file://{manual.CHECKOUT}", clone]).ok()
    # The level of optimisation is nothing to this lane, and the build is most of its time.
    options = {"cwd": clone, "timeout": 30 * lane.TIMEOUT, "env": {**os.environ, "CMAKE_BUILD_TYPE": "Debug"}}
    manual.make_own_opt(session_tmp)
    manual.follow("../README.md", "Install", **options)
    manual.follow("guides/install.md", **options)
    kept = {}
    for kind in ("deb", "rpm", "tar.gz"):
        [path] = clone.glob(f"build/packages/agentrt*.{kind}")
        kept[kind] = shutil.copy(path, session_tmp)
    shutil.rmtree(clone)
    return kept
