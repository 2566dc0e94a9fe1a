"""Counts the facts that `capture` shows of recorded outputs, beside `head -c` and `tail -c` with the same budget.

  python bench/rows.py [FOLDER] [--max-row-bytes N] [--show NAME]

FOLDER has NAME.stdout or NAME.stderr, or both, for each output, and a facts.toml with a table for each:

  [NAME]
  exit_code = 1
  facts = ["3 failed", ["test_tax", "KeyError: 'CH'"]]

A fact is a string that must appear in what is shown, or a list of strings that must all appear. `head` and `tail` read
stdout followed by stderr. Colours are removed from what they show, as they are from rows.
"""

import argparse
import re
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sandpool.capture.recording import Recording, record
from sandpool.capture.views import capture_rows
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.vault import Vault

OUTPUTS = Path(__file__).with_name("outputs")
_REPLAY = '[ ! -f "$0.stdout" ] || cat "$0.stdout"; [ ! -f "$0.stderr" ] || cat "$0.stderr" >&2; exit "$1"'
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_VIEWS = ("rows", "head", "tail", "whole")


class Case(NamedTuple):
    name: str
    facts: list[list[str]]
    raw: bytes
    recording: Recording

    def views(self, max_bytes: int = DEFAULT_ROW_BYTES) -> dict[str, str]:
        plain = _COLOUR.sub(b"", self.raw)
        cuts = {"head": plain[:max_bytes], "tail": plain[-max_bytes:], "whole": plain}
        texts = {name: data.decode(errors="replace") for name, data in cuts.items()}
        return {"rows": capture_rows(self.recording, max_bytes), **texts}

    def missing(self, view: str) -> list[list[str]]:
        return [fact for fact in self.facts if not all(part in view for part in fact)]


def cases(vault: Path, folder: Path = OUTPUTS, max_bytes: int = DEFAULT_ROW_BYTES) -> Iterator[Case]:
    """Yields each recorded output, written again by a real process and captured into `vault`."""
    for name, case in tomllib.loads((folder / "facts.toml").read_text(encoding="utf-8-sig")).items():
        files = [file for stream in ("stdout", "stderr") if (file := folder / f"{name}.{stream}").exists()]
        if not files:
            raise SystemExit(f"facts.toml lists {name}, but {folder} has neither {name}.stdout nor {name}.stderr")
        command = ["sh", "-c", _REPLAY, str(folder.absolute() / name), str(case["exit_code"])]
        facts = [[fact] if isinstance(fact, str) else fact for fact in case["facts"]]
        raw = b"".join(file.read_bytes() for file in files)
        yield Case(name, facts, raw, record(command, lambda: Vault(vault), max_bytes))


def report(measured: list[Case], max_bytes: int) -> None:
    table, misses = [], []
    for case in measured:
        views = case.views(max_bytes)
        shown = [len(case.facts) - len(case.missing(views[name])) for name in _VIEWS]
        table.append([len(case.facts), *shown, len(case.raw), len(views["rows"].encode())])
        for fact in case.missing(views["rows"]):
            where = "whole output" if fact in case.missing(views["whole"]) else "rows"
            misses.append(f"not in the {where} of {case.name}: {' + '.join(fact)}")
    totals = [sum(column) for column in zip(*table, strict=True)]
    shares = [f"{count / totals[0]:.0%}" for count in totals[: 1 + len(_VIEWS)]]
    labels = ["", *(case.name for case in measured), f"all {len(measured)}", ""]
    for label, cells in zip(labels, [["facts", *_VIEWS, "bytes", "in rows"], *table, totals, shares], strict=True):
        print(f"{label:24}", *(f"{cell:>8}" for cell in cells))
    print(*misses, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=OUTPUTS)
    parser.add_argument("--max-row-bytes", type=int, default=DEFAULT_ROW_BYTES, metavar="N")
    parser.add_argument("--show", action="append", metavar="NAME", help="print this output's rows, and no table")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as vault:
        measured = list(cases(Path(vault), options.folder, options.max_row_bytes))
    if options.show:
        print(*(capture_rows(c.recording, options.max_row_bytes) for c in measured if c.name in options.show), sep="\n")
    else:
        report(measured, options.max_row_bytes)


if __name__ == "__main__":
    main()
