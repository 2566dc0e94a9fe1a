"""Checks a job once, at the edge. What passes is a Request, which the rest may rely on."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import orjson

from sandpool import json_text
from sandpool.errors import RejectedError, invalid
from sandpool.job import EmptyPipe, Job, Output, Source
from sandpool.languages import engine_named
from sandpool.limits import Allowance, Bounds
from sandpool.tools.calls import Toolbox
from sandpool_workers.engines.base import Engine

ALIAS = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
MOST_SOURCES = 4096


class Request(NamedTuple):
    engine: Engine
    script: bytes
    sources: dict[str, Source]
    args: bytes
    flags: tuple[str, ...]
    bounds: Bounds
    toolbox: Toolbox | None

    def context(self) -> bytes:
        tools = list(self.toolbox.names) if self.toolbox else []
        shown = [alias for alias, source in self.sources.items() if type(source) is not EmptyPipe]
        head = orjson.dumps((list(self.sources), shown, tools, self.bounds.max_concurrent_tool_calls))
        return b"%b,%b]" % (head[:-1], self.args)


def encoded(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise invalid(f"{what} is not valid Unicode: character {error.start} is half of a surrogate pair") from None


def over_script_limit(most: int) -> RejectedError:
    advice = "pass data as a source, or the pool's owner can raise that with --max-script-bytes"
    return invalid(f"the script is longer than maxScriptBytes ({most}); {advice}", "input_limit")


def _script(code: object, most: int) -> bytes:
    if not isinstance(code, str):
        raise invalid(f"the script must be a str, not {type(code).__name__}")
    if len(code) > most or len(script := encoded(code.removeprefix("\ufeff"), "the script")) > most:
        raise over_script_limit(most)
    return script


def _sources(job: Job) -> dict[str, Source]:
    if job.sources is not None and not isinstance(job.sources, dict | Mapping):
        raise invalid(f"sources must be a dict by alias, not {type(job.sources).__name__}")
    sources = dict(job.sources or ())
    if job.input is not None:
        if "input" in sources:
            raise invalid("the source called input is given twice: as input=, and in sources")
        sources["input"] = job.input
    if len(sources) > MOST_SOURCES:
        raise invalid(f"a job can have at most {MOST_SOURCES} sources, not {len(sources)}", "input_limit")
    for alias, source in sources.items():
        if not (isinstance(alias, str) and ALIAS.fullmatch(alias)):
            raise invalid(f"the alias {alias!r:.80} must match {ALIAS.pattern}")
        if not isinstance(source, (str, bytes, Output, os.PathLike)):
            raise invalid(f"the source {alias} must be a str, bytes, a Path or an Output, not {type(source).__name__}")
    return sources


def _args(args: Any, most: int) -> bytes:
    if args is None:
        return b"{}"
    if isinstance(args, msgspec.Raw):  # from a JSON door, which has checked it
        data = bytes(args)
    elif isinstance(args, dict | Mapping):
        try:
            data = json_text.dumps(dict(args))
        except (TypeError, ValueError, RecursionError) as error:
            raise invalid(f"args has no JSON form: {error}") from None
    else:
        raise invalid(f"args must be a dict, not {type(args).__name__}")
    if len(data) <= most and json_text.too_deep(data):  # what is larger is refused with the sources
        raise invalid(f"args is nested more than {json_text.MOST_DEPTH} deep")
    return data


def _bounds(job: Job, engine: Engine, allowance: Allowance) -> Bounds:
    bounds = allowance.settle(job.limits)
    if bounds.max_memory_bytes <= engine.most_memory:
        return bounds
    if job.limits and job.limits.max_memory_bytes:
        asked = job.limits.max_memory_bytes
        raise invalid(
            f"limits.maxMemoryBytes is {asked}, above the {engine.most_memory} that {engine.language} can use"
        )
    return bounds._replace(max_memory_bytes=engine.most_memory)


def check(job: Job, allowance: Allowance, toolbox: Toolbox | None) -> Request:
    engine = engine_named(job.language)
    bounds = _bounds(job, engine, allowance)
    sources = _sources(job)
    flags: tuple[str, ...] = ()
    if job.flags:
        if not isinstance(job.flags, list | tuple) or not all(isinstance(flag, str) for flag in job.flags):
            raise invalid('flags must be a list of strings, such as ["-r"]')
        flags = tuple(dict.fromkeys(job.flags))
    if objection := engine.objection(sources, flags):
        raise invalid(objection)
    script = _script(job.code, bounds.max_script_bytes)
    return Request(
        engine,
        script,
        sources,
        _args(job.args, bounds.max_input_bytes),
        flags,
        bounds,
        toolbox if engine.tool_guide else None,
    )
