"""`--broken-runtime`: a program that only fails takes the runtime's place, and every test must then fail.

A test that still passes would accept any failure, so it proves nothing about the one that it names.
"""
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from . import lane

RUNTIMES = ("agentrt", "bare-runtime", "faulty-agentrt")
# Its one line has the form of a real error, but no word that a test could be looking for.
SCRIPT = '#!/bin/sh\necho "agentrt: zzz" >&2\nexit 1\n'


def put_at(path):
    path.unlink(missing_ok=True)
    path.write_text(SCRIPT)
    path.chmod(0o755)


def keep_scratch_in_memory():
    """When nothing runs, copying and removing each test's root is most of the time. The mount ends with the lane."""
    directory = Path(lane.SCRATCH, "m")
    directory.mkdir()
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", "mode=755", "scratch", directory])
    lane.SCRATCH = str(directory)


def replace_build(config):
    """Points lane.BUILD at a directory that links to everything in the build but the runtimes."""
    directory = Path(tempfile.mkdtemp(prefix="broken", dir=lane.SCRATCH))
    config.add_cleanup(lambda: shutil.rmtree(directory))
    directory.chmod(0o755)
    for entry in lane.BUILD.iterdir():
        (directory / entry.name).symlink_to(entry.resolve())
    for name in RUNTIMES:
        put_at(directory / name)
    lane.BUILD, lane.BROKEN = directory, True


def expect_failure(item):
    if exempt := item.get_closest_marker("no_runtime"):
        (reason,) = exempt.args
        item.add_marker(pytest.mark.skip(reason=f"not run with a broken runtime: {reason}"))
    else:
        item.add_marker(pytest.mark.xfail(strict=True, reason="passes with a broken runtime"))
