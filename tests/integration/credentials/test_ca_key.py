"""The CA's key stays in the broker's main process."""
import ctypes
import hashlib
import ssl
from ctypes import c_char_p, c_int, c_size_t, c_void_p

import pytest

from harness import procfs
from harness.workload import brokers

P256, UNCOMPRESSED = 415, 4
ORDER = 0xffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551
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


def members(der):
    """Of a DER sequence: each as its whole encoding and its content."""
    def split(data):
        length_bytes = data[1] & 0x7f if data[1] & 0x80 else 0
        start = 2 + length_bytes
        end = start + (int.from_bytes(data[2:start], "big") if length_bytes else data[1])
        return data[:end], data[start:end]
    rest = split(der)[1]
    while rest:
        yield (member := split(rest))
        rest = rest[len(member[0]):]


def nonce_of(certificate, key):
    """The secret number of its ECDSA signature. The same equation gives the key to whoever has that."""
    (signed, _), _, (_, signature) = members(certificate)
    r, s = (int.from_bytes(content, "big") for _, content in members(signature[1:]))
    digest = int.from_bytes(hashlib.sha256(signed).digest(), "big")
    nonce = (digest + r * int.from_bytes(key, "little")) * pow(s, -1, ORDER) % ORDER
    assert int.from_bytes(public_half(nonce.to_bytes(KEY_BYTES, "little"))[1:1 + KEY_BYTES], "big") % ORDER == r
    return nonce


def test_a_connections_process_cannot_work_it_out_from_a_signature(workload):
    (main,) = brokers()
    key = find_key(main, own_certificate(workload))
    leaf = workload.connect().socket.getpeercert(binary_form=True)
    (child,) = set(brokers()) - {main}
    for certificate in (leaf, own_certificate(workload)):
        nonce = nonce_of(certificate, key)
        for number in (nonce, pow(nonce, -1, ORDER)):
            # OpenSSL also computes in Montgomery's form.
            for form in (number, (number << 256) % ORDER):
                assert not holds(child, form.to_bytes(KEY_BYTES, "little"))
