"""QuickJS. Its guest API is in guests/javascript."""

from sandpool_workers.engines.base import Dialect, Engine
from sandpool_workers.wire.messages import TYPESCRIPT


class JavaScript(Engine):
    language = "javascript"
    short_names = ("js",)
    suffixes = (".js", ".mjs", ".cjs")
    dialects = (Dialect("typescript", ("ts",), (".ts", ".mts", ".cts"), TYPESCRIPT),)
    stack_bytes = 16 << 20
    idle_script = b"const n = JSON.stringify(JSON.parse('[1, {}]').filter(n => n).map(n => `${n}`.split('')))"
    tool_guide = "Arguments are positional. Calls under `Promise.all` overlap. A failed call throws an error."
    guide = """\
Write modern JavaScript as a plain script; top-level `await` and `return` work. Either print the result, or end with \
it as the last expression, which is returned as JSON (convert a Map or Set first).
- `readText(alias)`, `readLines(alias)` and `readJson(alias)` read a source; the alias defaults to "input". `sources` \
lists the aliases.
- `args` is an object of arguments. Integers past 2**53 in it are BigInts.
- `console.log`, `console.error` and `writeText(text)` write output.
- There are `setTimeout`, `structuredClone`, `TextEncoder` and `TextDecoder`; but no `import`, `require`, `fetch`, \
`URL`, `Intl`, files or environment. The clock is in UTC."""
