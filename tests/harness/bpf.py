"""The eBPF links and maps and the fanotify marks that a process holds, and the maps themselves by their ids."""
import contextlib
import ctypes
import os
import struct
from pathlib import Path

from . import procfs, seccomp

ARRAY, RING = "2", "27"
_UPDATE, _OPEN_MAP = 2, 14
_libc = ctypes.CDLL(None, use_errno=True)


def _call(command, arguments):
    result = _libc.syscall(seccomp.number("bpf"), command, arguments, len(arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), "bpf")
    return result


def _held(pid):
    return [procfs.parse_status(file.read_text()) for file in Path(f"/proc/{pid}/fdinfo").iterdir()]


def links_of(pid):
    return [held for held in _held(pid) if "link_id" in held]


def marks_of(pid):
    """For each fanotify group, the lines that describe its marks."""
    groups = [file.read_text().splitlines() for file in Path(f"/proc/{pid}/fdinfo").iterdir()]
    return [[line for line in lines if line.startswith("fanotify sdev:")] for lines in groups
            if any(line.startswith("fanotify flags:") for line in lines)]


def maps_of(pid):
    """Their ids, by their types."""
    return {held["map_type"]: int(held["map_id"]) for held in _held(pid) if "map_id" in held}


def map_exists(map_id):
    with contextlib.suppress(FileNotFoundError):
        os.close(_call(_OPEN_MAP, struct.pack("I", map_id)))
        return True
    return False


def set_first_value(map_id, value):
    fd = _call(_OPEN_MAP, struct.pack("I", map_id))
    key, value = ctypes.c_uint32(0), ctypes.create_string_buffer(value)
    try:
        _call(_UPDATE, struct.pack("IQQ", fd, ctypes.addressof(key), ctypes.addressof(value)))
    finally:
        os.close(fd)
