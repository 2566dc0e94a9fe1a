"""Measures what one attempt uses.

The kernel's count of another process's CPU time is only brought up to date at each tick, which is longer than a small
job. So the worker reads its own count as its script begins and ends. What it says is believed only between the
kernel's figure, for a job long enough to have one, and the time that has passed.
"""

from sandpool.model.checked_job import CheckedJob
from sandpool.model.usage import Usage
from sandpool.pool.budget import MAX_START_DELAY
from sandpool.pool.processes.worker import Worker
from sandpool_workers.wire.buffer import WASM_PAGE


def peak_memory(job: CheckedJob, image_pages: int, grown_to: int) -> int:
    """`grown_to` is the worker's word for the pages that the heap grew to, which is 0 if it did not grow."""
    origin = job.origin
    pages = origin.layer.item.kept.heap_pages if origin and origin.layer else image_pages
    return pages * WASM_PAGE if grown_to <= pages else min(grown_to * WASM_PAGE, job.bounds.max_memory_bytes)


class Meter:
    """Its baseline is taken by `start`."""

    __slots__ = ("_began", "_counted", "_worker")

    def __init__(self, worker: Worker) -> None:
        self._worker, self._began, self._counted = worker, 0.0, 0.0

    def start(self) -> None:
        """Call this just after the job is sent, where it costs the job no time."""
        self._began = self._worker.cpu_seconds()

    def read(self) -> float:
        """Returns the script's CPU seconds so far, by the kernel's count. It must have begun.

        That leaves out what the worker did before the script, such as taking up a layer, or a frame's earlier jobs.
        """
        claimed = self._worker.buffer.usage()[0]
        began = min(claimed, self._began + MAX_START_DELAY) if claimed > 0 else self._began  # This also refuses NaN.
        self._counted = max(self._counted, self._worker.cpu_seconds() - began)
        return self._counted

    def usage(self, job: CheckedJob, image_pages: int, seconds: float, tool_seconds: float) -> Usage:
        """Call this before the buffer is wiped. `seconds` is how long the attempt took."""
        began, ended, pages = self._worker.buffer.usage()
        claimed = ended - began if began <= ended else 0.0
        cpu = claimed if claimed > self._counted else self._counted
        return Usage(min(seconds, cpu) * 1000, peak_memory(job, image_pages, pages), tool_seconds * 1000)
