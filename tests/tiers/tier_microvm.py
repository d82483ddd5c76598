"""QEMU under software emulation, which works on any machine, with the kernel that the lane prepares."""
from pathlib import Path

import pytest

from harness import lane

MEMORY = 320
VIRTIOFSD = Path("/usr/lib/qemu/virtiofsd")
BOOT_FILES = lane.TESTS.parent / "build/microvm"


def prepare(folder):
    if not (BOOT_FILES / "kernel").exists():
        pytest.skip(f"the microvm tier: on Debian for x86-64, run contrib/agentrt-prepare-microvm {BOOT_FILES}")
    if not VIRTIOFSD.exists() or VIRTIOFSD.is_symlink():
        pytest.skip("the microvm tier: needs the virtiofsd of QEMU 7")
    return {"microvm": {"accelerator": "emulation", "bootFiles": str(BOOT_FILES)}}
