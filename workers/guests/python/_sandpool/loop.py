"""An asyncio event loop that needs no sockets: it waits for timers and for tools."""

import asyncio
import asyncio.events
from typing import Any

from _sandpool.tasks import Task
from _sandpool.tools import calls


class Loop(asyncio.BaseEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        if calls.watched:
            self.set_task_factory(Task)

    def select(self, timeout: float | None) -> list[Any]:
        if timeout is None and not calls.unanswered:
            raise RuntimeError("the script awaits something that nothing will ever finish")
        if timeout != 0 or calls.unanswered:
            calls.wait(timeout)
        return []

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """The executor has no threads to wait for, and the base class would start one to do so."""

    def _process_events(self, events: list[Any]) -> None:
        """`select` has already settled what it waited for."""

    def _write_to_self(self) -> None:
        """There is no other thread to be woken by."""


def install() -> None:
    vars(asyncio.events)["_get_event_loop_policy"]()._loop_factory = Loop
