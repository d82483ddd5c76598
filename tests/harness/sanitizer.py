"""Collects what the sanitizers print in any process of the lane; tests/support/sanitizer.c writes it."""
import os
import sys
from pathlib import Path

REPORTS = Path("/dev/shm/agentrt-sanitizer-reports")
HEADER = 4


def listen():
    REPORTS.write_bytes(bytes(1 << 16))
    REPORTS.chmod(0o666)


def take_reports():
    with open(REPORTS, "r+b", buffering=0) as file:
        used = int.from_bytes(file.read(HEADER), sys.byteorder)
        text = file.read(min(used, REPORTS.stat().st_size))
        if used:
            os.pwrite(file.fileno(), bytes(HEADER), 0)
    return text.decode(errors="replace")
