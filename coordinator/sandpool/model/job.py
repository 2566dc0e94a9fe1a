"""What a caller asks for."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from sandpool.model.limits import Limits

if TYPE_CHECKING:
    from datetime import datetime

    from sandpool.model.declared_tool import Tool


@dataclass(frozen=True, slots=True)
class Output:
    """A source that comes from the vault.

    Args:
        id: The `output_id` of a result, or of something that was stored.
        stream: "stdout", "stderr", "value" or "combined". By default it is the value if there is one, or else stdout.
    """

    id: str
    stream: str | None = None


class EmptyPipe(str):
    """Standard input that was empty. A script can read it as the source `input`, though `sources` does not list it."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class OptionalFile(os.PathLike[str]):
    """A file that the caller did not ask for by name, which is left out if it cannot be given, and never refused."""

    path: os.PathLike[str]

    def __fspath__(self) -> str:
        return os.fspath(self.path)


Source = str | bytes | os.PathLike[str] | Output
OnOutput = Callable[[str, str], object]
Functions = Mapping[str, "Callable[..., Any] | Tool"]
Tools = Mapping[str, "Callable[..., Any] | Tool | Tools"]  # A dict among them is a namespace.


@dataclass(frozen=True, slots=True)
class Job:
    """A script and what it runs over.

    Args:
        language: "javascript" (or "js"), "typescript" (or "ts"), "jq" or "python".
        code: The script.
        sources: The texts that the script can read, by alias. Each is a `str`, which is always the text itself; UTF-8
            `bytes`; a `Path`; or an `Output` from the vault.
        input: The source called `input`, which a script reads when it names none.
        files: The files in the script's working folder, by relative name. Each is a `str` or `bytes`, which is its
            content; a `Path`, which is read on demand; or an `Output` from the vault.
        args: JSON values for the script, by name.
        flags: jq's own flags, such as `["-r"]`.
        limits: This job's limits, where they differ from the pool's.
        tools: This job's tools, in place of the pool's.
        persist: False keeps this job's output out of the pool's vault.
        id: Anything to know the job by. It comes back on the result.
        record: Give the result a `recording`, from which `Pool.replay` runs the job again exactly.
        seed: A whole number that decides all the script's random numbers, even those meant for cryptography.
        now: The time at which the script's clock starts. One without a time zone is taken as UTC, as in the script.
        functions: Tools that the script calls by their bare names, and without `await`.
        tenant: Whom the job is for. Tenants share the workers by the time that they have used. See docs/tenants.md.
        on_output: Called on another thread with "stdout" or "stderr" and some text, in order, as the script prints.
    """

    language: str
    code: str
    _: KW_ONLY
    sources: Mapping[str, Source] | None = None
    input: Source | None = None
    files: Mapping[str, Source] | None = None
    args: Mapping[str, Any] | None = None
    flags: Sequence[str] = ()
    limits: Limits | None = None
    tools: Tools | None = None
    persist: bool = True
    id: str | int | None = None
    record: bool = False
    seed: int | None = None
    now: "datetime | None" = None
    functions: Functions | None = None
    tenant: str | None = None
    on_output: OnOutput | None = None
