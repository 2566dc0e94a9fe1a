"""Made the files in fixtures/, for version 1 of the formats. They are never made again; a new version gets its own."""

import json
from datetime import UTC, datetime
from pathlib import Path

from sandpool import Pool, Suspend, ToolError, approval

FIXTURES = Path(__file__).parent / "fixtures"
BY_PATH = {"by_path.txt": FIXTURES / "by_path.txt"}
CELLS = {
    "javascript": [
        "const fs = require('fs');"
        "const drawn = [Math.random(), crypto.randomUUID(), Date.now(), performance.now()]; drawn",
        "const texts = ['by_path.txt', 'inline.txt'].map((name) => fs.readFileSync(name, 'utf8')); texts",
        "let price = await tools.price(item); await tools.broken().catch(() => price++); null.a",
        "console.log(readText()); price += await tools.refund(price); [drawn, texts, price]",
    ],
    "python": [
        "import random, time, uuid; drawn = [random.random(), uuid.uuid4().hex, time.time(), list({*'abcde'})]; drawn",
        "texts = [open(name).read() for name in ('by_path.txt', 'inline.txt')]; texts",
        "price = await tools.price(item)\ntry: await tools.broken()\nexcept ToolError: price += 1\n1 / 0",
        "print(read_text()); price += await tools.refund(price); [drawn, texts, price]",
    ],
}
JOBS = {
    "javascript": "console.log(Math.random(), Date.now(), args.n, await tools.price('tea')); await tools.refund(1)",
    "python": "import random, time; print(random.random(), time.time(), args['n'], await tools.price('tea'))\n"
    "await tools.refund(1)",
    "jq": "[now, $n, .]",
}


def broken():
    raise ToolError("it is broken")


def refund(cents):
    if approval() is None:
        raise Suspend({"cents": cents})
    return cents


def main():
    seen, tools = {}, {"price": len, "broken": broken, "refund": refund}
    with Pool("all", tools=tools) as pool:
        for language, code in JOBS.items():
            options = {"input": "7", "args": {"n": 1}, "now": datetime(2001, 2, 3, tzinfo=UTC), "record": True}
            result = pool.run(language, code, **options)
            (FIXTURES / f"format-1-{language}.recording").write_bytes(result.recording)
            seen[language] = {"stdout": result.stdout}
        for language, cells in CELLS.items():
            with pool.session(language, files={**BY_PATH, "inline.txt": "inline"}) as session:
                results = [session.run(cell, input="source", variables={"item": "tea"}) for cell in cells]
                (FIXTURES / f"format-1-{language}.dump").write_bytes(session.dump())
                seen[language]["drawn"] = results[0].check().value
    (FIXTURES / "format-1.json").write_text(json.dumps(seen, indent=2) + "\n")


if __name__ == "__main__":
    main()
