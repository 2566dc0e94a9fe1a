"""CPython. Its guest API is in guests/python."""

import re
import struct

from sandpool_workers.engines.base import Engine, JobInput, Part
from sandpool_workers.wire.buffer import WASM_PAGE

_RAISES_RECURSION_LIMIT = re.compile(b"setrecursionlimit")
_DEEPEST_STACK_BYTES = 32 << 20


class Python(Engine):
    language = "python"
    suffixes = (".py",)
    has_sessions = True
    stack_bytes = 64 << 20  # for scripts that raise the recursion limit
    idle_script = b"import json\nn = json.dumps([str(n).split() for n in json.loads('[1, {\"a\": 2.5}]') if n])"
    tool_guide = "Calls under `asyncio.gather` overlap. A failed call raises a `ToolError`."
    guide = """\
Write a Python 3.14 script; top-level `await` and `return` work. Either print the result, or end with it as the last \
expression, which is returned as JSON (convert bytes first).
- `read_text(alias)`, `read_lines(alias)` and `read_json(alias)` read a source; the alias defaults to "input", which \
is also standard input. `sources` lists the aliases.
- `args` is a dict of arguments.
- The job's files are in the working folder, for `open`, `pathlib`, `sqlite3` or `import`. What you write there is \
returned; /tmp is for scratch.
- The standard library is there, except bz2, lzma, zstd and SQLite's full-text search. There is no pip, pandas, \
network, threads, processes or environment. The clock is in UTC, and `sys.maxsize` is only 2**31 - 1."""

    def load(self, job: JobInput, memory: memoryview) -> list[Part]:
        """Adds a last part for guests/python/glue.wat, with the pages for a deeper stack, and whether it is a cell."""
        wants_deep_stack = not job.is_call and _RAISES_RECURSION_LIMIT.search(job.script)
        stack_pages = min(_DEEPEST_STACK_BYTES, len(memory) // 8) // WASM_PAGE if wants_deep_stack else 0
        return [*super().load(job, memory), struct.pack("<II", stack_pages, job.is_cell)]
