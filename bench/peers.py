"""The other contenders, each used in the fastest way that gives every job a clean engine, or else as a session."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import orjson
from pydantic_monty import CollectString, Monty, MontyRuntimeError, MontySyntaxError
from quickjs_rs import Runtime

from bench.native_jq import native_jq
from bench.product import output_of
from bench.turns import Run, check
from bench.workloads import Workload

Tools = Mapping[str, Callable[..., Any]]
FRESH, RESTORED, MONTY = "quickjs-rs, fresh context", "quickjs-rs, restored snapshot", "Monty"
_MEMORY_BYTES, _SECONDS = 256 << 20, 5  # sandpool's default limits
# quickjs-rs has no console. Collecting lines inside the guest spares it a host call for each.
_COLLECT = 'const printed = [], console = {log: line => printed.push(line)};\n%s\nprinted.join("\\n") + "\\n"'


@contextmanager
def quickjs(work: Workload, tools: Tools | None = None) -> Iterator[dict[str, Run]]:
    """Two ways to get a clean engine, by two ways to pass the source. Which is best depends on the job: see `best`."""

    def prepare(context: Any, by_call: bool) -> None:
        for name, function in {**(tools or {}), **({"readText": lambda: work.text} if by_call else {})}.items():
            context.register(name, function, is_async=False)

    def evaluate(context: Any, by_call: bool, number: int) -> Any:
        code = f"const text = {'readText()' if by_call else orjson.dumps(work.text).decode()};\n"
        code += work.code("javascript", number)
        return context.eval(_COLLECT % code if work.prints else code)

    def fresh(by_call: bool) -> Run:
        def run(number: int) -> Any:
            with runtime.new_context(timeout=_SECONDS) as context:
                prepare(context, by_call)
                return evaluate(context, by_call, number)

        return run

    def restored(by_call: bool) -> Run:
        context = runtime.new_context(timeout=_SECONDS)
        prepare(context, by_call)
        clean = context.create_snapshot()

        def run(number: int) -> Any:
            runtime.restore_snapshot(clean, context)
            return evaluate(context, by_call, number)

        return run

    with Runtime(memory_limit=_MEMORY_BYTES) as runtime:
        yield {
            f"{name}, source by {'call' if by_call else 'literal'}": way(by_call)
            for name, way in ((FRESH, fresh), (RESTORED, restored))
            for by_call in (False, True)
        }


def best(times: Mapping[str, float], peer: str) -> float:
    """The time of the fastest of a peer's ways."""
    return min(seconds for name, seconds in times.items() if name.startswith(peer))


@contextmanager
def monty(work: Workload, tools: Tools | None = None) -> Iterator[Run]:
    limits = {"max_feed_duration_secs": _SECONDS, "max_memory": _MEMORY_BYTES}
    lookup = dict(tools) if tools else None

    def run(number: int) -> Any:
        printed = CollectString() if work.prints else None
        with pool.checkout(limits=limits) as session:
            code, inputs = work.code("python", number), {"text": work.text}
            value = session.feed_run(code, inputs=inputs, external_lookup=lookup, print_callback=printed)
        return value if printed is None else printed.output

    with Monty(max_checkouts_per_worker=None) as pool:  # by default it pays for a new process now and then
        yield run


@contextmanager
def quickjs_session(work: Workload, first_cell: str, its_value: Any) -> Iterator[Run]:
    """One context for every cell. Its text is a `var`, since a context cannot declare a `const` again."""
    literal = orjson.dumps(work.text).decode()
    with Runtime(memory_limit=_MEMORY_BYTES) as runtime, runtime.new_context(timeout=_SECONDS) as context:
        check(context.eval(first_cell), its_value)
        yield lambda number: context.eval(f"var text = {literal};\n{work.code('javascript', number)}")


@contextmanager
def monty_session(work: Workload, first_cell: str, its_value: Any) -> Iterator[Run]:
    """One checkout for every cell."""
    limits = {"max_feed_duration_secs": _SECONDS, "max_memory": _MEMORY_BYTES}
    with Monty() as pool, pool.checkout(limits=limits) as session:
        check(session.feed_run(first_cell), its_value)
        yield lambda number: session.feed_run(work.code("python", number), inputs={"text": work.text})


def monty_refusal(run: Run) -> str | None:
    """Monty runs a subset of Python."""
    try:
        run(0)
    except (MontyRuntimeError, MontySyntaxError) as error:
        return f"cannot run it: {str(error).splitlines()[0]:.60}"
    return None


def spawned_jq(work: Workload) -> Run:
    def run(number: int) -> Any:
        printed = output_of([native_jq(), "-c", *work.jq_flags, work.code("jq", number)], work.text.encode())
        return printed.decode() if work.prints else orjson.loads(printed)

    return run


def spawned_python(work: Workload) -> Run:
    """With -S too: the .pth files of whatever is installed can triple the time of a start."""

    def run(number: int) -> Any:
        statements, _, last = work.code("python", number).rpartition("\n")
        code = f"text = open(0).read()\n{statements}\nprint({last})"
        return orjson.loads(output_of([sys.executable, "-I", "-S", "-c", code], work.text.encode()))

    return run


@contextmanager
def pipe_echo(message: bytes) -> Iterator[Run]:
    """`message` must be small enough for a pipe to pass it whole."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:
        there, back = cat.stdin.fileno(), cat.stdout.fileno()

        def run(_: int) -> bytes:
            os.write(there, message)
            return os.read(back, len(message))

        yield run
