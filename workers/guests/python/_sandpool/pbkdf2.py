"""`hashlib.pbkdf2_hmac` (RFC 8018), which CPython has only when it is built with OpenSSL."""

import hashlib
import operator
from typing import Any


def pbkdf2_hmac(hash_name: str, password: Any, salt: Any, iterations: int, dklen: int | None = None) -> bytes:
    """Derives a key of `dklen` bytes, by default the hash's own size, from a password."""
    inner, outer = hashlib.new(hash_name), hashlib.new(hash_name)
    password, salt = bytes(memoryview(password)), bytes(memoryview(salt))
    if not inner.digest_size:
        raise ValueError(f"{hash_name} has no fixed size, so it cannot be used in an HMAC")
    if operator.index(iterations) < 1:
        raise ValueError("iteration value must be greater than 0.")
    length = inner.digest_size if dklen is None else operator.index(dklen)
    if length < 1:
        raise ValueError("key length must be greater than 0.")

    # Every HMAC starts from the same two keyed states, so they are made once and copied.
    if len(password) > inner.block_size:
        password = hashlib.new(hash_name, password).digest()
    padded = password.ljust(inner.block_size, b"\0")
    inner.update(bytes(byte ^ 0x36 for byte in padded))
    outer.update(bytes(byte ^ 0x5C for byte in padded))

    key = bytearray()
    while len(key) < length:
        message, block = salt + (len(key) // inner.digest_size + 1).to_bytes(4), 0
        for _ in range(iterations):
            first, second = inner.copy(), outer.copy()
            first.update(message)
            second.update(first.digest())
            message = second.digest()
            block ^= int.from_bytes(message)
        key += block.to_bytes(inner.digest_size)
    return bytes(key[:length])


def install() -> None:
    vars(hashlib)["pbkdf2_hmac"] = staticmethod(pbkdf2_hmac)
    vars(hashlib)["__all__"] += ("pbkdf2_hmac",)
