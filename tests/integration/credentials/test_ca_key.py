"""The CA's key stays in the broker's main process."""
import ctypes
import ssl
from ctypes import c_char_p, c_int, c_size_t, c_void_p

import pytest

from harness import procfs
from harness.workload import brokers

P256, UNCOMPRESSED = 415, 4
KEY_BYTES, POINT_BYTES = 32, 65

crypto = ctypes.CDLL("libcrypto.so.3")
for name, result, *arguments in (
        ("EC_GROUP_new_by_curve_name", c_void_p, c_int), ("EC_POINT_new", c_void_p, c_void_p), ("BN_new", c_void_p),
        ("BN_lebin2bn", c_void_p, c_char_p, c_int, c_void_p), ("EC_POINT_mul", c_int, *[c_void_p] * 6),
        ("EC_POINT_point2oct", c_size_t, c_void_p, c_void_p, c_int, c_char_p, c_size_t, c_void_p)):
    getattr(crypto, name).restype, getattr(crypto, name).argtypes = result, arguments
CURVE = crypto.EC_GROUP_new_by_curve_name(P256)
POINT, NUMBER = crypto.EC_POINT_new(CURVE), crypto.BN_new()


def public_half(key):
    """Of a private key whose lowest byte comes first, as in OpenSSL's numbers."""
    point = ctypes.create_string_buffer(POINT_BYTES)
    assert crypto.EC_POINT_mul(CURVE, POINT, crypto.BN_lebin2bn(key, len(key), NUMBER), None, None, None)
    crypto.EC_POINT_point2oct(CURVE, POINT, UNCOMPRESSED, point, len(point), None)
    return point.raw


def find_key(pid, certificate):
    """The key is never written out, so this tries all that looks random against the certificate's public half."""
    candidates = {area[at:at + KEY_BYTES] for area in procfs.writable_memory(pid) for at in range(0, len(area), 16)}
    return next((key for key in candidates if len(set(key)) > 20 and public_half(key) in certificate), None)


def holds(pid, key):
    """Either half counts, in either byte order: the allocator writes over the start of what is freed."""
    halves = [form[at:at + 16] for form in (key, key[::-1]) for at in (0, 16)]
    return any(half in area for area in procfs.writable_memory(pid) for half in halves)


def own_certificate(workload):
    """The last in the container's file."""
    text = workload.ca_file.read_text()
    return ssl.PEM_cert_to_DER_cert(text[text.rindex(ssl.PEM_HEADER):])


@pytest.mark.parametrize("reloads", [0, 1])
def test_a_connections_process_has_erased_it(workload, agentrt, reloads):
    for _ in range(reloads):
        agentrt("policy", "reload", workload.container.id).ok()
    (main,) = brokers()
    key = find_key(main, own_certificate(workload))
    assert key and holds(main, key), "the search finds what is there"
    connection = workload.connect()
    (child,) = set(brokers()) - {main}
    assert not holds(child, key)
    assert connection.request("/", workload.bearer).status == 200
    assert workload.request("/", workload.bearer).status == 200, "the main process can still sign"
