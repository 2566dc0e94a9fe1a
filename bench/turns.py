"""Timing by turns, so that a slow spell of the machine falls on every contender alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, NamedTuple

Run = Callable[[int], Any]  # does one job, with this NUMBER in its script, and gives the answer
Turn = Callable[[], float]  # does some jobs, and gives the seconds that each took

_UNUSED_NUMBERS = count(1)


class BenchError(Exception):
    """The run cannot go on, or its figures could not be trusted."""


class Effort(NamedTuple):
    rounds: int
    turn_seconds: float
    timeouts: int
    streamed_jobs: int
    queued_jobs: int
    idle_seconds: float
    idle_sessions: int
    records: int


FULL = Effort(
    rounds=7,
    turn_seconds=0.1,
    timeouts=100,
    streamed_jobs=3000,
    queued_jobs=500,
    idle_seconds=3,
    idle_sessions=10_000,
    records=500_000,
)
QUICK = Effort(
    rounds=3,
    turn_seconds=0.03,
    timeouts=5,
    streamed_jobs=1500,
    queued_jobs=100,
    idle_seconds=1,
    idle_sessions=500,
    records=50_000,
)


def check(answer: Any, expected: Any) -> None:
    if answer != expected:
        raise BenchError(f"the answer was {answer!r:.200}, and should be {expected!r:.200}")


def looping(run: Run, expected: Any, effort: Effort, *, changing: bool = False) -> Turn:
    """Jobs back to back, and their mean: what a contender puts off until after one answer is paid by the next."""

    def once() -> float:
        number = next(_UNUSED_NUMBERS) if changing else 0
        began = time.perf_counter()
        answer = run(number)
        seconds = time.perf_counter() - began
        check(answer, expected + number if changing else expected)
        return seconds

    def turn() -> float:
        once()  # wakes this contender, and lets the last one finish tidying
        spent = jobs = 0
        while spent < effort.turn_seconds:
            spent, jobs = spent + once(), jobs + 1
        return spent / jobs

    return turn


def take_turns(turns: Mapping[str, Turn], effort: Effort) -> dict[str, float]:
    """The median of each contender's turns. Each round starts with the next contender."""
    names = list(turns)
    times: dict[str, list[float]] = {name: [] for name in names}
    for round_number in range(effort.rounds):
        first = round_number % len(names)
        for name in names[first:] + names[:first]:
            try:
                times[name].append(turns[name]())
            except BenchError as error:
                raise BenchError(f"{name}: {error}") from None
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def race(runs: Mapping[str, Run], expected: Any, effort: Effort, *, changing: bool = False) -> dict[str, float]:
    return take_turns({name: looping(run, expected, effort, changing=changing) for name, run in runs.items()}, effort)
