"""Measure sandpool against its peers. A whole run rewrites the tables and chart of docs/performance.md.

python -m bench                          everything, into the docs
python -m bench small large --only jq    some of it, printed only
"""

import argparse
import importlib
import sys
import time

from bench import machine
from bench.native_jq import native_jq
from bench.page import CHART, PAGE, filled
from bench.product import bytecode_cached
from bench.turns import FULL, QUICK, BenchError
from bench.workloads import LANGUAGES
from sandpool import SandpoolError

SECTIONS = (
    "small",
    "large",
    "prepared",
    "library",
    "packages",
    "numpy",
    "tools",
    "sessions",
    "timeouts",
    "tenants",
    "doors",
    "command",
    "scaling",
    "idle",
    "start",
)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of: {', '.join(SECTIONS)}")
    parser.add_argument("--only", action="append", choices=LANGUAGES, help="this language; may be repeated")
    parser.add_argument("--quick", action="store_true", help="few and short turns, printed only")
    parser.add_argument("--write", action="store_true", help="write the docs even from a quick run")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    partial = bool(options.sections or options.only)
    if options.write and partial:
        parser.error("the docs show one whole run, so --write takes no sections and no --only")
    options.write |= not (partial or options.quick)
    return options


def _run(options: argparse.Namespace) -> None:
    effort, languages = QUICK if options.quick else FULL, options.only or list(LANGUAGES)
    # Whatever is missing should stop the run now, and not minutes into it.
    sections = {name: importlib.import_module(f"bench.sections.{name}") for name in options.sections or SECTIONS}
    if "jq" in languages and sections.keys() & {"small", "large", "prepared"}:
        native_jq()
    tables = {}
    if options.write:
        importlib.import_module("matplotlib")
        filled(PAGE.read_text(encoding="utf-8"), dict.fromkeys(["machine", *SECTIONS], ""))
        tables["machine"] = machine.describe(effort)
    for name, section in sections.items():
        began = time.monotonic()
        try:
            tables[name] = section.measure(languages, effort)
        except (BenchError, SandpoolError) as error:
            raise BenchError(f"{name}: {error}") from error
        print(f"{name} ({time.monotonic() - began:.0f} s)\n\n{tables[name].markdown()}\n", flush=True)
    if options.write:
        from bench.chart import draw

        regions = {name: table.markdown() for name, table in tables.items()}
        PAGE.write_text(filled(PAGE.read_text(encoding="utf-8"), regions), encoding="utf-8")
        draw([bar for table in tables.values() for bar in table.bars], CHART)
        print(f"Wrote {PAGE} and {CHART.name}.")


def main() -> None:
    try:
        options = _parse()
        with bytecode_cached():
            _run(options)
    except ModuleNotFoundError as error:
        sys.exit(f"bench: {error}; `make bench` installs the peers, as does `pip install --group bench`")
    except BenchError as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
