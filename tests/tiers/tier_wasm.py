"""wasmer, from PATH, where the lane puts it."""
import shutil
import subprocess

import pytest

HAS_SIGNAL_HANDLERS = False
HAS_NETWORK = False
MEMORY = 256


def prepare(folder):
    if not (engine := shutil.which("wasmer")):
        pytest.skip("the wasm tier: put wasmer on PATH, or install micromamba, which then gets it from conda-forge")
    return {"engine": engine}


def compile_job(source, program):
    subprocess.check_call(["clang", "--target=wasm32-wasi", "-O1", "-s", "-Wall", "-Wextra", "-o", program, source])
