"""The library's door."""

import os
import queue
import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from sandpool.coordinator import Cancel, Coordinator, refused
from sandpool.errors import SandpoolError, error_for, invalid
from sandpool.job import Job, Source, Tools
from sandpool.languages import engine_named
from sandpool.limits import GIB, Limits
from sandpool.result import Result
from sandpool.settings import Settings
from sandpool.status import status
from sandpool.tools.describe import describe
from sandpool.tools.functions import NESTING, FunctionTools, check_tools

if TYPE_CHECKING:
    import asyncio

    from sandpool.vault import Vault

_Folder = str | os.PathLike[str]


class _JobOptions(TypedDict, total=False):
    sources: Mapping[str, Source] | None
    input: Source | None
    args: Mapping[str, Any] | None
    flags: Sequence[str]
    limits: Limits | None
    tools: Tools | None
    persist: bool
    id: str | int | None


def _job(language: str | Job, code: str | None, options: _JobOptions) -> Job:
    if not isinstance(language, Job):
        return Job(language, code, **options)  # type: ignore[arg-type]  # a missing script is refused with the rest
    if code is not None or options:
        raise invalid("give either a Job or its fields, not both")
    return language


def _if_started(result: Result) -> Result:
    if result.failure and result.status in ("rejected", "unavailable"):
        raise error_for(result.failure, result)
    return result


class Pool:
    """Runs scripts in the languages that it is given, and in no others. It is thread-safe.

    No process starts until a language's first job, or `status()`. See docs/library.md for each argument.
    """

    def __init__(
        self,
        languages: Iterable[str] | str | None = None,
        *,
        workers: int | None = None,
        limits: Limits | None = None,
        max_limits: Limits | None = None,
        tools: Tools | None = None,
        vault: _Folder | None = None,
        vault_policy: str = "dedupe",
        max_vault_bytes: int = GIB,
        max_queue: int = 256,
        max_jobs_per_worker: int | None = None,
        require_confinement: bool = False,
        encoding: str = "utf-8",
        network: str = "off",
        engines: _Folder | None = None,
        cache: _Folder | None = None,
        encoding_errors: str = "strict",
    ) -> None:
        if languages is None:
            languages = os.environ.get("SANDPOOL_ENABLE", "")
        if tools is not None:
            check_tools(tools)
        self._tools = dict(tools or {})
        settings = Settings(
            enable=tuple(languages.replace(",", " ").split() if isinstance(languages, str) else languages),
            workers=workers,
            limits=limits or Limits(),
            max_limits=max_limits or Limits(),
            vault=None if vault is None else Path(vault).absolute(),
            vault_policy=vault_policy,
            max_vault_bytes=max_vault_bytes,
            max_queue=max_queue,
            max_jobs_per_worker=max_jobs_per_worker,
            require_confinement=require_confinement,
            encoding=encoding,
            encoding_errors=encoding_errors,
            network=network,
            engines=None if engines is None else Path(engines).absolute(),
            cache=None if cache is None else Path(cache).absolute(),
        )
        self._coordinator = Coordinator(settings)
        self._finalize = weakref.finalize(self, self._coordinator.close, cancel=True)

    def _toolbox(self, job: Job, loop: "asyncio.AbstractEventLoop | None" = None) -> FunctionTools | None:
        if job.tools is not None:
            check_tools(job.tools)
        tools = self._tools if job.tools is None else job.tools
        return FunctionTools(tools, loop) if tools else None

    def run(self, language: str | Job, code: str | None = None, **options: Unpack[_JobOptions]) -> Result:
        """Takes what `Job` takes, or a Job. A script's failure is a result; a job that could not start raises."""
        job = _job(language, code, options)
        return _if_started(self._coordinator.run(job, self._toolbox(job)))

    def submit(self, language: str | Job, code: str | None = None, **options: Unpack[_JobOptions]) -> Future[Result]:
        """As `run`, but it waits only for room in the queue. Cancelling the future kills the job, even as it runs."""
        if not NESTING.get():
            self._coordinator.scheduler.wait_for_room(self._coordinator.settings.max_queue)
        return self._start(_job(language, code, options), None)

    async def arun(self, language: str | Job, code: str | None = None, **options: Unpack[_JobOptions]) -> Result:
        """As `run`, without blocking the loop. Cancelling it kills the job."""
        import asyncio

        return await asyncio.wrap_future(self._start(_job(language, code, options), asyncio.get_running_loop()))

    def _start(self, job: Job, loop: "asyncio.AbstractEventLoop | None") -> Future[Result]:
        # It is never marked as running, since a running future refuses to be cancelled.
        future: Future[Result] = Future()

        def deliver(result: Result, _alive: Pool = self) -> None:  # a pool with jobs in flight must not be collected
            if result.status == "cancelled":
                future.cancel()
            with suppress(InvalidStateError):  # it was cancelled meanwhile
                try:
                    future.set_result(_if_started(result))
                except SandpoolError as error:
                    future.set_exception(error)
            if future.cancelled():
                future.set_running_or_notify_cancel()  # which is what wakes `wait` and `as_completed`

        cancel = self._coordinator.start(job, deliver, self._toolbox(job, loop), quick=loop is not None)
        future.add_done_callback(lambda done: done.cancelled() and cancel())
        return future

    def map(self, jobs: Iterable[Job], *, ordered: bool = True) -> Generator[Result, None, None]:
        """Takes jobs lazily, and yields a result for each, even if it could not start. Closing cancels the rest."""
        ahead = max(16, 4 * self._coordinator.scheduler.slots)
        done: queue.SimpleQueue[tuple[int, Result]] = queue.SimpleQueue()
        cancels: dict[int, Cancel] = {}
        early: dict[int, Result] = {}
        yielded = 0

        def collect() -> Result:
            nonlocal yielded
            while not (yielded in early if ordered else early):
                early.update([done.get()])
            number = yielded if ordered else next(iter(early))
            yielded += 1
            del cancels[number]
            return early.pop(number)

        try:
            for number, job in enumerate(jobs):
                cancels[number] = self._start_mapped(job, number, done)
                while not done.empty():
                    early.update([done.get()])
                while len(cancels) >= ahead or (yielded in early if ordered else early):
                    yield collect()
            while cancels:
                yield collect()
        finally:
            for cancel in reversed(cancels.values()):
                cancel()

    def _start_mapped(self, job: Job, number: int, done: "queue.SimpleQueue[tuple[int, Result]]") -> Cancel:
        if not isinstance(job, Job):
            raise invalid(f"map takes Job objects, not {type(job).__name__}")
        try:
            toolbox = self._toolbox(job)
        except SandpoolError as error:
            done.put((number, refused(job, error.failure)))
            return lambda: False
        return self._coordinator.start(job, lambda result: done.put((number, result)), toolbox)

    def status(self) -> dict[str, Any]:
        """The answer to a `status` request. It waits for every enabled language, so it also serves to warm a pool."""
        return status(self._coordinator)

    def describe(self, language: str, *, tools: Tools | None = None) -> str:
        """Text for a model's prompt: the guest API, the limits, and each tool's signature and docstring."""
        if tools is not None:
            check_tools(tools)
        defaults = self._coordinator.allowance.defaults
        return describe(engine_named(language), defaults, self._tools if tools is None else tools)

    @property
    def vault(self) -> "Vault":
        return self._coordinator.require_vault()

    def close(self, *, cancel: bool = False) -> None:
        """Waits for the jobs in flight, or cancels them, and leaves no process."""
        try:
            self._coordinator.close(cancel)
        finally:
            self._finalize.detach()

    async def aclose(self, *, cancel: bool = False) -> None:
        """As `close`, without blocking the loop, which the jobs in flight may need for their tools."""
        import asyncio

        try:
            await asyncio.to_thread(self.close, cancel=cancel)
        except asyncio.CancelledError:
            self._coordinator.scheduler.cancel_all()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(cancel=kind is not None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self.aclose(cancel=kind is not None)

    def __repr__(self) -> str:
        scheduler = self._coordinator.scheduler
        counts = scheduler.counts()
        state = (
            f"{counts['running']}/{scheduler.slots} running, {counts['queued']} queued"
            if self._finalize.alive
            else "closed"
        )
        return f"<Pool [{', '.join(self._coordinator.languages)}] {state}>"
