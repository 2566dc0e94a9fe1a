"""Measured figures, and how they read in a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


def rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:#.3g}".rstrip(".")


def duration(seconds: float) -> str:
    if abs(seconds) >= 1:
        return f"{rounded(seconds)} s"
    return f"{rounded(seconds * 1e3)} ms" if abs(seconds) >= 1e-3 else f"{rounded(seconds * 1e6)} µs"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"


class Table(NamedTuple):
    header: Sequence[str]
    lines: Sequence[Sequence[str]]
    bars: Sequence["Speed"] = ()  # for the chart

    def markdown(self) -> str:
        lines = [[cell.replace("|", r"\|") for cell in line] for line in (self.header, *self.lines)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


@dataclass(frozen=True)
class Speed:
    """A row whose ratio is sandpool's speed as a multiple of another's, so that more is better."""

    work: str
    ours: float
    against: str
    theirs: float | str  # or why there is no time

    @property
    def ratio(self) -> float | None:
        """None also where a time, found by difference, was lost in the noise."""
        return None if isinstance(self.theirs, str) or min(self.ours, self.theirs) <= 0 else self.theirs / self.ours

    def cells(self) -> list[str]:
        theirs = self.theirs if isinstance(self.theirs, str) else duration(self.theirs)
        ratio = "" if self.ratio is None else rounded(self.ratio)
        return [self.work, duration(self.ours), self.against, theirs, ratio]


def speed_table(rows: Sequence[Speed], *, charted: bool = True) -> Table:
    header = ["Work", "sandpool", "Against", "Its time", "Speed"]
    return Table(header, [row.cells() for row in rows], [row for row in rows if charted and row.ratio])


def cost_cells(cost: float, base: float, show: Callable[[float], str] = duration) -> list[str]:
    """Both figures, and the first as a multiple of the second."""
    ratio = rounded(cost / base) if base > 0 else ""
    return [show(cost), show(base), ratio]
