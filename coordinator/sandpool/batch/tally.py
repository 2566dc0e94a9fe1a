"""Counts results by status, and their times, in memory that does not grow with their number."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from sandpool.failure import STORAGE, Failure

NOT_STORED = "not_stored"  # the script succeeded and its output is in the results file, but the vault refused it
_NOT_FAILURES = ("success", NOT_STORED)


class Verdict(NamedTuple):
    status: str
    duration_ms: float | None  # of a script that ran
    message: str = ""
    omitted_values: tuple[str, ...] = ()  # why each value was left out; a `batch` op may have several

    @property
    def failed(self) -> bool:
        return self.status not in _NOT_FAILURES


def verdict_of(answer: Mapping[str, Any]) -> Verdict:
    verdict = _status_of(answer)
    omitted = tuple(part["valueOmitted"] for part in answer.get("steps", (answer,)) if "valueOmitted" in part)
    return verdict._replace(omitted_values=omitted) if omitted else verdict


def _status_of(answer: Mapping[str, Any]) -> Verdict:
    failure = answer.get("failure")
    if execution := answer.get("deriveExecution"):
        status = execution["status"]
        duration = None if status in ("rejected", "unavailable") else execution["durationMs"]
        if failure is None:
            return Verdict(status, duration)
        return Verdict(NOT_STORED if failure["kind"] == STORAGE else status, duration, failure["message"])
    if failure is not None:
        status = Failure(failure["kind"], failure["reason"], "").status
        return Verdict("failed" if failure["kind"] == STORAGE else status, None, failure["message"])
    if answer.get("failed"):
        return Verdict("failed", None, f"{answer['failed']} of its steps failed")
    return Verdict("success", None)


class Tally:
    def __init__(self) -> None:
        self.done = self.failed = 0
        self.by_status: Counter[str] = Counter()
        self.first_trouble: tuple[int, str] | None = None  # the line of the results file, and its message
        self.omitted_values = 0
        self.first_omission: tuple[int, str] | None = None
        self._durations: Counter[str] = Counter()  # to three digits, so there are only so many

    def add(self, verdict: Verdict) -> None:
        self.done += 1
        self.by_status[verdict.status] += 1
        if verdict.duration_ms is not None:
            self._durations[f"{verdict.duration_ms:.3g}"] += 1
        if verdict.omitted_values:
            self.omitted_values += len(verdict.omitted_values)
            self.first_omission = self.first_omission or (self.done, verdict.omitted_values[0])
        if verdict.status != "success":
            self.failed += verdict.failed
            self.first_trouble = self.first_trouble or (self.done, verdict.message)

    def percentiles(self, *percents: int) -> list[float]:
        """Milliseconds, by nearest rank; none if no script ran."""
        times = sorted(self._durations, key=float)
        ranks = list(accumulate(self._durations[time] for time in times))
        return [float(times[bisect_left(ranks, ranks[-1] * percent / 100)]) for percent in percents if times]
