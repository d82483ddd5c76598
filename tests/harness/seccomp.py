"""System calls by name, and the verdict of a process's filters on a call that is never made."""
import ctypes
import errno
import os
import struct

_libseccomp = ctypes.CDLL("libseccomp.so.2")
_libseccomp.seccomp_arch_native.restype = ctypes.c_uint32
_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.restype = ctypes.c_long
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]

NATIVE = _libseccomp.seccomp_arch_native()
_DETACH, _SEIZE, _INTERRUPT, _GET_FILTER, _GET_METADATA = 17, 0x4206, 0x4207, 0x420C, 0x420D
_WAIT_ALL = 0x40000000
_ALLOW, _LOG = 0x7FFF0000, 0x7FFC0000
_JUMPS = {0x15: lambda a, k: a == k, 0x25: lambda a, k: a > k, 0x35: lambda a, k: a >= k,
          0x45: lambda a, k: a & k}


def number(name):
    """Negative where this architecture has no such call."""
    return _libseccomp.seccomp_syscall_resolve_name(name.encode())


def probe(name, *arguments):
    """A shell command that makes the call and prints "ok" or the error's name."""
    return " ".join(str(word) for word in ("probe syscall", number(name), *arguments))


def _seize(pid):
    if _libc.ptrace(_SEIZE, pid, None, None) != 0:
        return False
    _libc.ptrace(_INTERRUPT, pid, None, None)
    os.waitpid(pid, _WAIT_ALL)
    return True


def filter_flags_of(pid):
    """The flags of a process's first filter; None if the kernel will not show them."""
    if not _seize(pid):
        return None
    buffer = ctypes.create_string_buffer(16)
    length = _libc.ptrace(_GET_METADATA, pid, len(buffer), buffer)
    _libc.ptrace(_DETACH, pid, None, None)
    return struct.unpack("QQ", buffer.raw)[1] if length > 0 else None


def filters_of(pid):
    """The BPF programs attached to a process; None if the kernel will not show them."""
    if not _seize(pid):
        return None
    programs = []
    buffer = ctypes.create_string_buffer(8 * 4096)
    while (length := _libc.ptrace(_GET_FILTER, pid, len(programs), buffer)) > 0:
        programs.append(list(struct.iter_unpack("HBBI", buffer.raw[:8 * length])))
    reached_the_end = ctypes.get_errno() == errno.ENOENT
    _libc.ptrace(_DETACH, pid, None, None)
    return programs if reached_the_end else None


def _evaluate(program, data):
    accumulator = position = 0
    while True:
        code, if_true, if_false, constant = program[position]
        position += 1
        if code == 0x06:
            return constant
        if code == 0x20:
            accumulator = struct.unpack_from("I", data, constant)[0]
        elif code == 0x54:
            accumulator &= constant
        elif code == 0x05:
            position += constant
        else:
            position += if_true if _JUMPS[code](accumulator, constant) else if_false


def allows(programs, call_number, arch=NATIVE, first_argument=0):
    data = struct.pack("II7Q", call_number, arch, 0, first_argument, *[0] * 5)
    return all(_evaluate(program, data) in (_ALLOW, _LOG) for program in programs)


def call(name, *arguments):
    """The command with which a container makes that system call."""
    return " ".join(map(str, ["probe syscall", number(name), *arguments]))
