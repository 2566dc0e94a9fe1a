"""Runs a caller's stream of jobs or arguments, a little ahead of whoever takes their results."""

from collections.abc import Generator, Iterable

from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import JobRequest
from sandpool.service.window import Window


def results(
    coordinator: Coordinator, requests: Iterable[JobRequest | Result], ordered: bool, owner: object
) -> Generator[Result, None, None]:
    """A result among the requests stands for one that was refused. `owner` is kept alive meanwhile."""
    window: Window[object] = Window(coordinator, ordered)
    try:
        for request in requests:
            window.add(request, owner)
            while window.is_full or window.has_result:
                yield window.take()[0]
        while window:
            yield window.take()[0]
    finally:
        window.close()
