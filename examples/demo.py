"""A tour: three languages over one log, hostile scripts, a session that outlives a kill, files, and rows."""

import tempfile
import time

from sandpool import Limits, Output, Pool

LOG = "".join(f"{'ERROR' if n % 50 == 7 else 'INFO'} request {n} took {n * 37 % 900} ms\n" for n in range(1000))
COUNTS = {
    "javascript": "readLines('log').filter(line => line.startsWith(args.level)).length",
    "jq": '.log | split("\\n") | map(select(startswith($level))) | length',
    "python": "sum(line.startswith(args['level']) for line in read_lines('log'))",
}
HOSTILE = [
    ("javascript", "for (;;);"),
    ("javascript", "for (;;) try { console.log('flood') } catch {}"),
    ("jq", '"x" * 500000000 | length'),
    ("python", "open('/etc/passwd').read()"),
]
ORDERS = "item,cents\ntea,450\ncake,700\n"
CELLS = [
    "import csv\nrows = list(csv.DictReader(open('orders.csv'))); len(rows)",
    "while True: rows.clear()",
    "total = sum(int(row['cents']) for row in rows); total",
    "with open('total.txt', 'w') as file: file.write(f'{total} cents')",
]

with tempfile.TemporaryDirectory() as vault, Pool("all", limits=Limits(timeout_ms=500), vault=vault) as pool:
    print("Proving each language against its engine (the first time, this compiles them) ...")
    print("Available:", ", ".join(pool.status()["availableLanguages"]))

    print("\nCounting the errors in a log of 1000 lines:")
    for language, code in COUNTS.items():
        began = time.perf_counter()
        (count,) = pool.run(language, code, sources={"log": LOG}, args={"level": "ERROR"}, persist=False).check().values
        print(f"  {language:11}{count} in {(time.perf_counter() - began) * 1000:4.1f} ms   {code}")

    print("\nScripts that try to hang, flood, swell and read the host:")
    for language, code in HOSTILE:
        failure = pool.run(language, code, limits=Limits(max_output_bytes=4096)).failure
        print(f"  {code:50}{failure.reason}: {failure.message.splitlines()[0][:66]}")

    print("\nA session that is given a file, outlives a kill, and gives a file back:")
    with pool.session("python", files={"orders.csv": ORDERS}) as session:
        for cell in CELLS:
            result = session.run(cell, persist=False)
            shown = "killed, and undone" if result.rolled_back else result.check().files or result.value
            print(f"  {cell.splitlines()[-1]:72}{shown}")

    print("\nA long output as a model would see it, and then a derive from what was stored:")
    long = pool.run("javascript", "writeText(readText())", input=LOG)
    print(long.rows(max_row_bytes=400))
    print(pool.run("python", "read_lines()[507]", input=Output(long.output_id)).rows())
