"""What a caller asks for."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sandpool.limits import Limits


@dataclass(frozen=True, slots=True)
class Output:
    """A source that comes from the vault. With no `stream`, it is the record's default one."""

    id: str
    stream: str | None = None


class EmptyPipe(str):
    """Standard input that was empty. A script can read it as the source `input`, though `sources` does not list it."""

    __slots__ = ()


Source = str | bytes | os.PathLike[str] | Output
Tools = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True, slots=True)
class Job:
    """A script and what it runs over. `input=` is the source called `input`; `id` comes back on the result."""

    language: str
    code: str
    _: KW_ONLY
    sources: Mapping[str, Source] | None = None
    input: Source | None = None
    args: Mapping[str, Any] | None = None
    flags: Sequence[str] = ()
    limits: Limits | None = None
    tools: Tools | None = None
    persist: bool = True
    id: str | int | None = None
