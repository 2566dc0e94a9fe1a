"""QuickJS. Its guest API is in guests/javascript."""

from sandpool_workers.engines.base import Dialect, Engine
from sandpool_workers.wire.messages import TYPESCRIPT


class JavaScript(Engine):
    language = "javascript"
    short_names = ("js",)
    suffixes = (".js", ".mjs", ".cjs")
    dialects = (Dialect("typescript", ("ts",), (".ts", ".mts", ".cts"), TYPESCRIPT),)
    has_sessions = True
    stack_bytes = 16 << 20
    idle_script = b"const n = JSON.stringify(JSON.parse('[1, {}]').filter(n => n).map(n => `${n}`.split('')))"
    tool_guide = "Arguments are positional. Calls under `Promise.all` overlap. A failed call throws an error."
    guide = """\
Write modern JavaScript or TypeScript, as for Node; top-level `await` and `return` work. Either print the result, or \
end with it as the last expression, which is returned as JSON.
- `readText(alias)`, `readLines(alias)` and `readJson(alias)` read a source; the alias defaults to "input", which is \
also standard input. `sources` lists the aliases.
- `args` is an object of arguments. Integers past 2**53 in it are BigInts.
- `console.log` and `console.table` write objects as compact JSON.
- The job's files are in the working folder, and what you write there is returned; /tmp is for scratch.
- `require` and `import` load those files, and Node's fs, path, readline, stream, events, crypto (hashes, HMAC, \
random; no ciphers), zlib, util and assert. `URL`, `Buffer`, `process`, timers and `Intl` are there.
- There is no `fetch`, network, environment or npm, and no `Blob` or web streams. The clock is in UTC.
- There is no JIT, so tight loops are far slower than in Node."""
