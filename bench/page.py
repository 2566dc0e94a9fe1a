"""Rewrites the marked regions of docs/performance.md, and leaves the prose around them."""

from collections.abc import Mapping
from pathlib import Path

from bench.turns import BenchError

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")


def filled(page: str, regions: Mapping[str, str]) -> str:
    for name, content in regions.items():
        opening, closing = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
        before, _, rest = page.partition(opening)
        _, found, after = rest.partition(closing)
        if not found:
            raise BenchError(f"{PAGE.name} has no place for a table; add the lines {opening} and {closing}")
        page = f"{before}{opening}\n\n{content}\n\n{closing}{after}"
    return page
