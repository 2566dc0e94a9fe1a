"""What a JavaScript job pays to load a part of the library. Each job has a clean engine, so each pays it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bench.figures import Table, duration
from bench.product import warm_pool
from bench.turns import Effort, Turn, looping, take_turns
from sandpool import Pool


class _Use(NamedTuple):
    code: str
    expected: Any
    language: str = "javascript"


_NOTHING = _Use("6 * 7", 42)
_USES = {
    "`fs`": _Use("const fs = require('fs'); fs.writeFileSync('/tmp/a', 'b'); fs.readFileSync('/tmp/a', 'utf8')", "b"),
    "`Buffer`": _Use("Buffer.from('sand').toString('base64')", "c2FuZA=="),
    "`URL`": _Use("new URL('https://example.com/a?page=2').searchParams.get('page')", "2"),
    "`crypto`": _Use("require('crypto').createHash('sha256').update('abc').digest('hex').slice(0, 8)", "ba7816bf"),
    "`util`": _Use("require('util').inspect({a: [1]})", "{ a: [ 1 ] }"),
    "`Intl.NumberFormat`": _Use("new Intl.NumberFormat('de-DE').format(1234.5)", "1.234,5"),
    "`Intl.DateTimeFormat`": _Use(
        "new Intl.DateTimeFormat('en-GB', {timeZone: 'Asia/Tokyo', timeStyle: 'short'}).format(0)",
        "09:00",
    ),
    "TypeScript": _Use("const answer: number = 6 * 7; answer", 42, language="typescript"),
}


def _turn(pool: Pool, use: _Use, effort: Effort) -> Turn:
    return looping(lambda _: pool.run(use.language, use.code).check().value, use.expected, effort)


def measure(languages: Sequence[str], effort: Effort) -> Table:
    lines = []
    if "javascript" in languages:
        with warm_pool(["javascript"]) as pool:
            turns = {name: _turn(pool, use, effort) for name, use in {"nothing": _NOTHING, **_USES}.items()}
            times = take_turns(turns, effort)
        for name in _USES:
            cost = times[name] - times["nothing"]
            figures = map(duration, (times[name], times["nothing"], cost))
            lines.append([name, *figures])
    return Table(["Part", "A job that uses it", "One that uses none", "First use"], lines)
