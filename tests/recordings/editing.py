"""Does to a recording or a dump what anyone who holds one can: changes it, and gives it a fitting checksum."""

import hashlib
import json

from sandpool.recordings.container import _HEAD


def opened(data):
    """Its JSON, and the patches after that."""
    size = _HEAD.unpack_from(data)[2]
    return json.loads(data[_HEAD.size : _HEAD.size + size]), data[_HEAD.size + size :]


def sealed(like, fields, patches=b""):
    text = json.dumps(fields).encode()
    magic, version, *_ = _HEAD.unpack_from(like)
    return _HEAD.pack(magic, version, len(text), len(patches), hashlib.sha256(text + patches).digest()) + text + patches


def edited(data, change):
    fields, patches = opened(data)
    change(fields)
    return sealed(data, fields, patches)
