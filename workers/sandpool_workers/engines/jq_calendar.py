"""The calendar calls that jq's build leaves to its host. They go to the C library, as native jq's do."""

import ctypes
import struct
from collections.abc import Callable

_FIELDS = struct.Struct("<9i")  # from tm_sec to tm_isdst, alike on both sides
_LONGEST_TEXT = 1 << 16


class Calendar:
    def __init__(self, memory: Callable[..., memoryview]) -> None:
        self._memory = memory
        self._libc = ctypes.CDLL(None)
        self._libc.timegm.restype = ctypes.c_int64
        self._libc.strptime.restype = self._libc.gmtime_r.restype = ctypes.c_void_p

    def _host_tm(self, at: int) -> ctypes.Array[ctypes.c_char]:
        return ctypes.create_string_buffer(bytes(self._memory(at, _FIELDS.size)), 64)

    def _give_back(self, tm: ctypes.Array[ctypes.c_char], at: int) -> None:
        self._memory(at, _FIELDS.size + 4)[:] = tm.raw[: _FIELDS.size] + bytes(4)  # and a tm_gmtoff of zero

    def _text(self, at: int) -> bytes:
        for most in (256, _LONGEST_TEXT):
            text, ended, _ = bytes(self._memory(at)[:most]).partition(b"\0")
            if ended:
                return text
        raise ValueError(f"a date or its format is longer than {_LONGEST_TEXT} bytes")

    def gmtime(self, seconds: int, at: int) -> None:
        tm = ctypes.create_string_buffer(64)
        if not self._libc.gmtime_r(ctypes.byref(ctypes.c_int64(seconds)), tm):
            raise ValueError(f"{seconds} seconds is beyond the calendar")
        self._give_back(tm, at)

    def timegm(self, at: int) -> int:
        seconds: int = self._libc.timegm(tm := self._host_tm(at))
        self._give_back(tm, at)
        return seconds

    def strptime(self, text_at: int, format_at: int, at: int) -> int:
        text = ctypes.create_string_buffer(self._text(text_at))
        end: int | None = self._libc.strptime(text, self._text(format_at), tm := self._host_tm(at))
        self._give_back(tm, at)
        return text_at + end - ctypes.addressof(text) if end else 0
