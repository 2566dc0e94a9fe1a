"""The envelope of a recording or a dump: what it is, its version, its size and its checksum.

    magic (16 bytes) | version (4) | bytes of JSON (8) | bytes after that (8) | SHA-256 of both (32) | JSON | patches

The checksum finds damage. It cannot find an edit, since whoever edits can make a new one.
"""

import hashlib
import struct
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from sandpool.model.errors import RejectedError, invalid
from sandpool.recordings.format import Dump, Recording

T = TypeVar("T", Recording, Dump)

VERSION = 1
_HEAD = struct.Struct("<16sIQQ32s")
_MAGIC: dict[type, bytes] = {Recording: b"sandpool record\n", Dump: b"sandpool sessio\n"}
_NOUN: dict[type, str] = {Recording: "recording", Dump: "dump"}
_READER: dict[type, str] = {Recording: "replay or resume", Dump: "restore"}


def refusal(kind: type, why: str) -> RejectedError:
    return invalid(f"the {_NOUN[kind]} cannot be used: {why}", "recording_unusable")


def pack(content: Recording | Dump, patches: Sequence[bytes] = ()) -> bytes:
    text = msgspec.json.encode(content)
    digest = hashlib.sha256(text)
    for patch in patches:
        digest.update(patch)
    head = _HEAD.pack(_MAGIC[type(content)], VERSION, len(text), sum(map(len, patches)), digest.digest())
    return b"".join((head, text, *patches))


def unpack(kind: type[T], data: object, max_bytes: int, limit: str) -> tuple[T, memoryview]:
    """Returns what was packed, and its patches end to end. Raises RejectedError, with the cause.

    `limit` names what the owner can raise if it is longer than `max_bytes`.
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        hint = "; only a job that is suspended, or was run with record=True, has one" if kind is Recording else ""
        if isinstance(data, str):
            hint = "; decode one that came from `serve` or a batch with base64.b64decode"
        raise invalid(f"a {_NOUN[kind]} must be bytes, not {type(data).__name__}{hint}")
    if len(data) > max_bytes:
        why = f"it takes {len(data)} bytes, which is more than this pool's {limit} allows for"
        raise invalid(f"the {_NOUN[kind]} cannot be used: {why}", "input_limit")
    whole = memoryview(bytes(data))
    _check_magic(kind, bytes(whole[: len(_MAGIC[kind])]))
    if len(whole) < _HEAD.size:
        raise refusal(kind, f"it is cut short, at {len(whole)} bytes")
    _, version, text_size, rest_size, digest = _HEAD.unpack_from(whole)
    if version != VERSION:
        raise refusal(kind, f"it has version {version}, and this sandpool reads version {VERSION}; upgrade sandpool")
    if len(whole) != (size := _HEAD.size + text_size + rest_size):
        how = "is cut short" if len(whole) < size else "has something after its end"
        raise refusal(kind, f"it {how}: it takes {len(whole)} bytes, and should take {size}")
    body = whole[_HEAD.size :]
    if hashlib.sha256(body).digest() != digest:
        raise refusal(kind, "it is damaged, since its checksum does not match")
    try:
        return msgspec.json.decode(body[:text_size], type=kind), body[text_size:]
    except (ValueError, RecursionError) as error:
        raise refusal(kind, f"it is malformed ({error!s:.200})") from None


def _check_magic(kind: type, start: bytes) -> None:
    if _MAGIC[kind].startswith(start):
        return
    for other, magic in _MAGIC.items():
        if start == magic:
            raise refusal(kind, f"it is a {_NOUN[other]}, which is for {_READER[other]}")
    raise refusal(kind, f"it does not begin as a {_NOUN[kind]} does; keep it as bytes, exactly as sandpool gave them")
