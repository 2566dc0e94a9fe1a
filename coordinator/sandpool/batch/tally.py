"""Counts results by status, and their times, in memory that does not grow with their number."""

from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from sandpool.model.failure import STORAGE, Failure
from sandpool.result import Result
from sandpool.service.responses import Response

NOT_STORED = "not_stored"  # The script succeeded and its output is in the results file, but the vault refused it.
_NOT_FAILURES = ("success", NOT_STORED)


class Verdict(NamedTuple):
    status: str
    duration_ms: float | None  # This is None unless a script ran.
    message: str = ""
    omitted_values: tuple[str, ...] = ()  # Why each value was left out. A `batch` op may have several.
    omitted_files: int = 0

    @property
    def failed(self) -> bool:
        return self.status not in _NOT_FAILURES


def verdict(
    failure: Failure | None,
    duration_ms: float | None,
    failed_steps: int = 0,
    omitted_values: tuple[str, ...] = (),
    omitted_files: int = 0,
) -> Verdict:
    """Sums up one response for the tally. `duration_ms` must be None for any op but a derive."""
    if failure is None:
        message = f"{failed_steps} of its steps failed" if failed_steps else ""
        return Verdict("failed" if failed_steps else "success", duration_ms, message, omitted_values, omitted_files)
    status: str = failure.status
    if failure.kind == STORAGE:
        status = "failed" if duration_ms is None else NOT_STORED
    ran = status not in ("rejected", "unavailable")
    return Verdict(status, duration_ms if ran else None, failure.message, omitted_values, omitted_files)


def verdict_of(response: Response) -> Verdict:
    if isinstance(response, Result):
        return verdict(
            response.failure, response.duration_ms, 0, _omitted_values([response]), len(response.files_omitted)
        )
    if isinstance(response, Failure):
        return verdict(response, None)
    from sandpool.rows.batch import BatchResult

    if isinstance(response, BatchResult):
        results = [step.response for step in response.steps if isinstance(step.response, Result)]
        omitted_files = sum(len(result.files_omitted) for result in results)
        return verdict(None, None, response.failed, _omitted_values(results), omitted_files)
    return verdict(None, None)


def _omitted_values(results: list[Result]) -> tuple[str, ...]:
    return tuple([one.value_omitted for one in results if one.value_omitted])


class Tally:
    def __init__(self) -> None:
        self.done = self.failed = 0
        self.by_status: Counter[str] = Counter()
        # The line number and message of the first result that was not a success.
        self.first_failure: tuple[int, str] | None = None
        self.omitted_values = self.omitted_files = 0
        self.first_omission: tuple[int, str] | None = None
        # Durations are rounded to three significant digits, which bounds the number of keys.
        self._durations: Counter[str] = Counter()

    def add(self, verdict: Verdict) -> None:
        self.done += 1
        self.by_status[verdict.status] += 1
        if verdict.duration_ms is not None:
            self._durations[f"{verdict.duration_ms:.3g}"] += 1
        self.omitted_files += verdict.omitted_files
        if verdict.omitted_values:
            self.omitted_values += len(verdict.omitted_values)
            self.first_omission = self.first_omission or (self.done, verdict.omitted_values[0])
        if verdict.status != "success":
            self.failed += verdict.failed
            self.first_failure = self.first_failure or (self.done, verdict.message)

    def percentiles(self, *percents: int) -> list[float]:
        """Returns these percentiles of the durations in milliseconds, by nearest rank.

        The list is empty if no script ran.
        """
        times = sorted(self._durations, key=float)
        ranks = list(accumulate(self._durations[time] for time in times))
        return [float(times[bisect_left(ranks, ranks[-1] * percent / 100)]) for percent in percents if times]
