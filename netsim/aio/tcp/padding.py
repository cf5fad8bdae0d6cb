"""Gives a TLS handshake the same size in every run.

An ECDSA signature is a byte or two longer or shorter by chance, and that chance is OpenSSL's. On a link with
a bandwidth this would shift every later time. So filler goes ahead of a handshake, and the receiver drops it.
"""

FIRST_BYTES = frozenset({20, 22})
"""The types of record with which a flight of the handshake begins."""
_HEADER = 5


def filler_for(flight: bytes | memoryview) -> int:
    """The bytes that round up each record, if these are several whole TLS records. Otherwise 0."""
    sizes, start = [], 0
    while start + _HEADER <= len(flight) and 20 <= flight[start] <= 23 and flight[start + 1] == 3:
        sizes.append(_HEADER + int.from_bytes(flight[start + 3 : start + _HEADER]))
        start += sizes[-1]
    if start != len(flight) or len(sizes) < 2:
        return 0
    # The usual lengths of a signature's record lie within one step, on each of the three curves. The long
    # record is the certificate, which tests tend to make afresh.
    return sum(-size % (16 if size < 256 else 128) for size in sizes)
