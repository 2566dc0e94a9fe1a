"""What a person sees of a batch: a live line on a terminal, and a summary at the end."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sandpool.batch.tally import Tally
from sandpool.model.terminal import printable

_REDRAW_SECONDS = 0.2


@contextmanager
def progress(tally: Tally, total: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call often, which draws a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    bar = Progress(
        BarColumn(bar_width=20),
        "{task.completed:,}/{task.total:,}  {task.fields[rate]:,.1f} jobs/s  {task.fields[failed]:,} failed ",
        TimeRemainingColumn(),
        "left",
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("", total=total, completed=tally.done, rate=0, failed=tally.failed)
    drawn = 0.0

    def draw() -> None:
        nonlocal drawn
        if (now := time.monotonic()) - drawn >= _REDRAW_SECONDS:
            drawn = now
            bar.update(task, completed=tally.done, rate=bar.tasks[0].speed or 0, failed=tally.failed, refresh=True)

    with bar:
        yield draw


def _one_line(message: str) -> str:
    return printable(" ".join(message[:500].split()))


def summary(tally: Tally, total: int, resumed: int, seconds: float) -> str:
    """Returns the closing summary. Its counts and times cover the whole results file, and its rate only this run."""
    counts = ", ".join(f"{count:,} {status}" for status, count in tally.by_status.most_common())
    ran = tally.done - resumed
    lines = [
        f"{tally.done:,} of {total:,} jobs done" + f": {counts}" * bool(counts),
        f"ran {ran:,} in {seconds:.1f} s, {ran / seconds:,.1f} a second"
        + f"; {resumed:,} were done before" * bool(resumed),
    ]
    if times := tally.percentiles(50, 90, 99, 100):
        named = zip(("p50", "p90", "p99", "max"), times, strict=True)
        lines.append("latency in ms: " + ", ".join(f"{name} {ms:,.10g}" for name, ms in named))
    if tally.first_failure:
        number, message = tally.first_failure
        lines.append(f"first failure, in result {number}: {_one_line(message)}")
        if number <= resumed:
            lines.append("--resume does not run a failed job again; to start over, give --overwrite in its place")
    if tally.first_omission:
        number, why = tally.first_omission
        count = "1 value was" if tally.omitted_values == 1 else f"{tally.omitted_values:,} values were"
        lines.append(f"{count} left out (see valueOmitted); the first, in result {number}: {_one_line(why)}")
    if tally.omitted_files:
        count = "1 file was" if tally.omitted_files == 1 else f"{tally.omitted_files:,} files were"
        lines.append(f"{count} left out (see filesOmitted); raise --max-output-bytes to get them")
    if tally.done < total:
        lines.append("to go on, run the same command with --resume")
    return "\n".join(lines)
