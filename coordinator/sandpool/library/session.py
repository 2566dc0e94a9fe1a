"""`Session`, in which each script goes on from where the one before it ended."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, cast

from sandpool.library import waiting
from sandpool.model.job import Functions, Job, OnOutput, Source, Tools
from sandpool.model.limits import Limits
from sandpool.model.suspension import PendingCall
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Derive, Dump, Fork, Release, ResumeCell
from sandpool.sessions import session as held
from sandpool.tools.answers import pending_calls
from sandpool.tools.toolset import Toolset

if TYPE_CHECKING:
    import asyncio
    from datetime import datetime


class _CellOptions(TypedDict, total=False):
    sources: Mapping[str, Source] | None
    input: Source | None
    files: Mapping[str, Source] | None
    args: Mapping[str, Any] | None
    limits: Limits | None
    tools: Tools | None
    functions: Functions | None
    persist: bool
    id: str | int | None
    seed: int | None
    now: "datetime | None"
    on_output: OnOutput | None


class Session:
    """A language's state, which lasts from cell to cell. `Pool.session` and `Pool.restore` make one.

    It is thread-safe: its cells run one at a time, in the order that they came. An idle session holds only memory,
    which `close` gives back. See docs/sessions.md.
    """

    def __init__(self, pool: object, coordinator: Coordinator, session: object, tools: Toolset) -> None:
        assert isinstance(session, held.Session)
        self._pool, self._coordinator, self._session, self._tools = pool, coordinator, session, tools

    @property
    def language(self) -> str:
        """The full name of its language."""
        return self._session.dialect

    @property
    def pending(self) -> tuple[PendingCall, ...]:
        """The tool calls that its suspended cell waits for, if it has one."""
        suspended = self._session.state.suspended
        return pending_calls(suspended.item.run.pending) if suspended else ()

    def _cell(
        self, code: str, variables: object, options: _CellOptions, loop: "asyncio.AbstractEventLoop | None" = None
    ) -> Derive:
        job = Job(self.language, code, **options)
        toolbox = waiting.toolbox(self._tools.replaced(job.tools, job.functions), loop, self._session)
        return Derive(job, toolbox, self._session, variables)

    def run(self, code: str, *, variables: Mapping[str, Any] | None = None, **options: Unpack[_CellOptions]) -> Result:
        """Runs a cell, and waits for its result.

        A cell that raises keeps what it did. One that is killed, or passes a limit, is undone, and its result's
        `rolled_back` says so.

        Args:
            code: The script.
            variables: JSON values, which become globals.
            **options: Other fields of a `Job`. Its `files` stay in the session, and the rest are for this cell alone.

        Raises:
            RejectedError: The cell is invalid, or the session is closed or has a suspended cell.
            UnavailableError: Its language is not proven, or a source cannot be had.
        """
        return waiting.if_started(self._coordinator.run(self._cell(code, variables, options)))

    def submit(
        self, code: str, *, variables: Mapping[str, Any] | None = None, **options: Unpack[_CellOptions]
    ) -> Future[Result]:
        """As `run`, but it waits only for room in the queue. Cancelling the future kills the cell, and undoes it."""
        return waiting.submit(self._coordinator, self._cell(code, variables, options), self)

    async def arun(
        self, code: str, *, variables: Mapping[str, Any] | None = None, **options: Unpack[_CellOptions]
    ) -> Result:
        """As `run`, without blocking the loop. Cancelling it kills the cell and undoes it, unless it has just ended."""
        request = self._cell(code, variables, options, waiting.running_loop())
        return cast(Result, await waiting.response_to(self._coordinator, request, self))

    def resume(
        self,
        answers: Mapping[str, Any],
        *,
        tools: Tools | None = None,
        functions: Functions | None = None,
        limits: Limits | None = None,
    ) -> Result:
        """Goes on with the suspended cell, as `Pool.resume` does with a job.

        Args:
            answers: By the id of each pending call: an `Approve`, or a value or an exception for the tool's reply.
            tools: The cell's tools, in place of the session's.
            functions: The cell's functions, likewise.
            limits: The cell's limits, where they differ from the session's.
        """
        toolbox = waiting.toolbox(self._tools.replaced(tools, functions), None, self._session)
        return waiting.if_started(self._coordinator.run(ResumeCell(self._session, answers, toolbox, limits)))

    async def aresume(
        self,
        answers: Mapping[str, Any],
        *,
        tools: Tools | None = None,
        functions: Functions | None = None,
        limits: Limits | None = None,
    ) -> Result:
        """As `resume`, without blocking the loop."""
        toolbox = waiting.toolbox(self._tools.replaced(tools, functions), waiting.running_loop(), self._session)
        request = ResumeCell(self._session, answers, toolbox, limits)
        return cast(Result, await waiting.response_to(self._coordinator, request, self))

    def fork(self) -> "Session":
        """Returns a branch, with the same state, tools and limits. Neither sees what the other does from now on."""
        return Session(self._pool, self._coordinator, self._coordinator.perform(Fork(self._session)), self._tools)

    async def afork(self) -> "Session":
        """As `fork`, without blocking the loop."""
        branch = await waiting.response_to(self._coordinator, Fork(self._session), self)
        return Session(self._pool, self._coordinator, branch, self._tools)

    def dump(self) -> bytes:
        """Returns the session as bytes for `Pool.restore`. They hold its cells' scripts and all their data."""
        return cast(bytes, self._coordinator.perform(Dump(self._session)))

    async def adump(self) -> bytes:
        """As `dump`, without blocking the loop."""
        return cast(bytes, await waiting.response_to(self._coordinator, Dump(self._session), self))

    def close(self) -> None:
        """Waits for the cells that came before, and frees the session's state. It is safe to call twice."""
        if self._coordinator.is_closed:
            self._forget()
        else:
            self._coordinator.perform(Release(self._session))

    async def aclose(self) -> None:
        """As `close`, without blocking the loop."""
        if self._coordinator.is_closed:
            self._forget()
        else:
            await waiting.response_to(self._coordinator, Release(self._session), self)

    def _forget(self) -> None:
        """A pool that is closing may still be running this session's cells, which then need its state."""
        if not self._coordinator.scheduler.has_requests():
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        state = f"{self._session.state.cells_run} cells" if self._session.is_open else "closed"
        return f"<Session [{self.language}] {state}>"
