"""Rows against prose, on real outputs: their bytes, and how many of the listed facts each shows.

Run: python bench/rows.py
"""

import tempfile
import tomllib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sandpool.capture.recording import Recording, record
from sandpool.capture.views import capture_prose, capture_rows
from sandpool.vault import Vault

OUTPUTS = Path(__file__).with_name("outputs")
_REPLAY = '[ ! -f "$0.stdout" ] || cat "$0.stdout"; [ ! -f "$0.stderr" ] || cat "$0.stderr" >&2; exit "$1"'


class Case(NamedTuple):
    name: str
    facts: list[str]
    raw: str
    recording: Recording

    def views(self) -> dict[str, str]:
        """`prose` is what a person sees. `same lines` is prose held to the lines of the rows: only markup differs."""
        picks, samples = self.recording.picks, deepcopy(self.recording.samples)
        for name, sample in samples.items():
            sample.kept = {n: text for n, text in sample.kept.items() if not text.strip()}
            sample.kept |= {line.number: line.text for line in picks.essential[name]}
        same_lines = replace(self.recording, samples=samples, picks=picks._replace(lines=picks.essential))
        return {
            "raw": self.raw,
            "prose": capture_prose(self.recording),
            "same lines": capture_prose(same_lines),
            "rows": capture_rows(self.recording),
        }

    def missing(self, view: str) -> list[str]:
        return [fact for fact in self.facts if fact not in view]


def cases(vault: Path) -> Iterator[Case]:
    """Each recorded output, written again by a real process and captured into `vault`."""
    for name, case in tomllib.loads((OUTPUTS / "facts.toml").read_text(encoding="utf-8")).items():
        raw = "".join(file.read_text(encoding="utf-8") for file in sorted(OUTPUTS.glob(f"{name}.std*"), reverse=True))
        command = ["sh", "-c", _REPLAY, str(OUTPUTS / name), str(case["exit_code"])]
        yield Case(name, case["facts"], raw, record(command, lambda: Vault(vault)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measured = [(case, case.views()) for case in cases(Path(folder))]
    names = list(measured[0][1])
    print(f"{'bytes (facts)':20}", *(f"{name:>14}" for name in names))
    for label, group in [*((case.name, [(case, views)]) for case, views in measured), ("all", measured)]:
        sizes = {name: sum(len(views[name].encode()) for _, views in group) for name in names}
        facts = {name: sum(len(c.facts) - len(c.missing(views[name])) for c, views in group) for name in names}
        print(f"{label:20}", *(f"{f'{sizes[name]} ({facts[name]})':>14}" for name in names))
    print(f"\n{len(measured)} outputs, {sum(len(case.facts) for case, _ in measured)} facts")
    for name in names[:-1]:
        print(f"rows are {1 - sizes['rows'] / sizes[name]:.1%} smaller than {name}")
    for case, views in measured:
        for fact in case.missing(views["rows"]):
            print(f"not in the rows of {case.name}: {fact}")


if __name__ == "__main__":
    main()
