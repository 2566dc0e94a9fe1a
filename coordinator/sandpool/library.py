"""`Pool`, the door through which a Python program runs scripts."""

import os
import queue
import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, cast

from sandpool.model.errors import SandpoolError, error_for, invalid
from sandpool.model.job import Job, Source, Tools
from sandpool.model.languages import engine_named
from sandpool.model.limits import GIB, Limits
from sandpool.model.settings import Settings, checked_packages
from sandpool.pool.state import Ticket
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator, refused
from sandpool.service.requests import Derive
from sandpool.service.responses import Response
from sandpool.tools.describe import describe
from sandpool.tools.functions import NESTING, FunctionTools, check_tools

if TYPE_CHECKING:
    import asyncio

    from sandpool.vault import Vault

_Folder = str | os.PathLike[str]


class _JobOptions(TypedDict, total=False):
    sources: Mapping[str, Source] | None
    input: Source | None
    files: Mapping[str, Source] | None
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
    """Returns the result, or raises its failure if the job never started."""
    if result.failure and result.status in ("rejected", "unavailable"):
        raise error_for(result.failure, result)
    return result


class Pool:
    """Runs scripts in the languages that it is given, and in no others. It is thread-safe.

    No process starts until a language's first job, or `status()`. But packages are loaded at once, so that one
    which cannot be used is refused here.

    Args:
        languages: Any of "javascript" (or "js"; it includes "typescript"), "jq" and "python"; or "all". If this is
            left out, it is read from the variable SANDPOOL_ENABLE.
        workers: How many jobs run at once, in all languages together. By default, one for each usable core.
        limits: The defaults for a job. They are also the most that a job may ask for, unless `max_limits` is given.
        max_limits: The most that a job may ask for.
        tools: Functions that scripts may call, by name. They run in this process, outside the sandbox.
        vault: A folder in which to keep the output of each job that succeeds. By default nothing is kept.
        vault_policy: What the vault keeps exactly: "dedupe", "store-everything", "hybrid" or "hybrid-dedupe".
        max_vault_bytes: The most that the vault may take on disk.
        max_queue: How many jobs may be queued. Further ones wait for room, and `submit` blocks meanwhile.
        max_jobs_per_worker: Replace a worker process after this many jobs. With 1, every job has a new process.
        require_confinement: Refuse to run where seccomp cannot confine the workers.
        encoding: The encoding of sources that are files.
        network: Scripts never have a network, so "off" is its only value.
        engines: A folder to load the engines from. They must have the hashes that were recorded at build time.
        cache: The folder for compiled engines and passed proofs. By default it is SANDPOOL_CACHE, or the user's own.
        encoding_errors: "strict" refuses a source that does not decode, and "replace" reads each bad byte as U+FFFD.
        packages: What scripts may import, by language: the names of installed Python distributions, and paths. See
            docs/packages.md.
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
        packages: Mapping[str, Sequence[str | os.PathLike[str]]] | None = None,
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
            packages={} if packages is None else checked_packages(packages),
        )
        self._coordinator = Coordinator(settings)
        self._finalize = weakref.finalize(self, self._coordinator.close, cancel=True)

    def _toolbox(self, job: Job, loop: "asyncio.AbstractEventLoop | None" = None) -> FunctionTools | None:
        if job.tools is not None:
            check_tools(job.tools)
        tools = self._tools if job.tools is None else job.tools
        return FunctionTools(tools, loop) if tools else None

    def run(self, language: str | Job, code: str | None = None, **options: Unpack[_JobOptions]) -> Result:
        """Runs a job, and waits for its result. A script's failure is a result too.

        Args:
            language: The script's language; or a whole `Job`, in which case nothing else is given.
            code: The script.
            **options: The other fields of a `Job`.

        Raises:
            RejectedError: The job is invalid, or passes a limit on its input.
            UnavailableError: Its language is not enabled or not proven, or a source cannot be had.
        """
        job = _job(language, code, options)
        return _if_started(self._coordinator.run(job, self._toolbox(job)))

    def submit(self, language: str | Job, code: str | None = None, **options: Unpack[_JobOptions]) -> Future[Result]:
        """As `run`, but it waits only for room in the queue. Cancelling the future kills the job, even as it runs."""
        if not NESTING.get():
            self._coordinator.scheduler.wait_for_room(Derive.op)
        return self._start(_job(language, code, options), None)

    async def arun(self, language: str | Job, code: str | None = None, **options: Unpack[_JobOptions]) -> Result:
        """As `run`, without blocking the loop, even while it waits for room in the queue.

        Cancelling it kills the job.
        """
        import asyncio

        return await asyncio.wrap_future(self._start(_job(language, code, options), asyncio.get_running_loop()))

    def _start(self, job: Job, loop: "asyncio.AbstractEventLoop | None") -> Future[Result]:
        # The future is never marked as running, since a running future cannot be cancelled.
        future: Future[Result] = Future()

        def respond(result: Response, _alive: Pool = self) -> None:  # A pool with jobs in flight must not be collected.
            assert isinstance(result, Result)
            if result.status == "cancelled":
                future.cancel()
            with suppress(InvalidStateError):  # The caller may have cancelled the future meanwhile.
                try:
                    future.set_result(_if_started(result))
                except SandpoolError as error:
                    future.set_exception(error)
            if future.cancelled():
                future.set_running_or_notify_cancel()  # `wait` and `as_completed` see the cancellation only after this.

        # Resolving the future of `submit` runs the owner's callbacks, which may block. Resolving that of `arun` only
        # notifies the caller's loop.
        ticket = self._coordinator.start(Derive(job, self._toolbox(job, loop)), respond, may_block=loop is None)
        scheduler = self._coordinator.scheduler
        future.add_done_callback(lambda done: done.cancelled() and scheduler.cancel(ticket))
        return future

    def map(self, jobs: Iterable[Job], *, ordered: bool = True) -> Generator[Result, None, None]:
        """Yields a result for each job, even one that could not start. Closing the generator cancels the rest.

        Args:
            jobs: These are taken lazily, a few ahead of the results.
            ordered: Yield results in the order of the jobs, and not as they finish.
        """
        ahead = max(16, 4 * self._coordinator.scheduler.slots)
        done: queue.SimpleQueue[tuple[int, Result]] = queue.SimpleQueue()
        tickets: dict[int, Ticket | None] = {}
        early: dict[int, Result] = {}
        yielded = 0

        def collect() -> Result:
            nonlocal yielded
            while not (yielded in early if ordered else early):
                early.update([done.get()])
            number = yielded if ordered else next(iter(early))
            yielded += 1
            del tickets[number]
            return early.pop(number)

        try:
            for number, job in enumerate(jobs):
                tickets[number] = self._start_mapped(job, number, done)
                while not done.empty():
                    early.update([done.get()])
                while len(tickets) >= ahead or (yielded in early if ordered else early):
                    yield collect()
            while tickets:
                yield collect()
        finally:
            # Cancel the newest first, so that no queued job starts in a slot that a cancelled one has just freed.
            for ticket in filter(None, reversed(tickets.values())):
                self._coordinator.scheduler.cancel(ticket)

    def _start_mapped(self, job: Job, number: int, done: "queue.SimpleQueue[tuple[int, Result]]") -> Ticket | None:
        if not isinstance(job, Job):
            raise invalid(f"map takes Job objects, not {type(job).__name__}")
        try:
            toolbox = self._toolbox(job)
        except SandpoolError as error:
            done.put((number, refused(job, error.failure)))
            return None
        return self._coordinator.start(Derive(job, toolbox), lambda result: done.put((number, cast(Result, result))))

    def status(self) -> dict[str, Any]:
        """Returns the answer to a `status` request.

        It waits until every enabled language has been checked, so it also serves to warm up a pool.
        """
        return self._coordinator.status().as_dict()

    def describe(self, language: str, *, tools: Tools | None = None) -> str:
        """Text for a model's prompt: the guest API, the limits, and each tool's signature and docstring.

        Args:
            language: The language that the model is to write.
            tools: The tools to describe, in place of the pool's.
        """
        if tools is not None:
            check_tools(tools)
        defaults = self._coordinator.allowance.defaults
        engine = engine_named(language)
        packages = self._coordinator.packages.get(engine.language, ())
        return describe(engine, defaults, self._tools if tools is None else tools, packages)

    @property
    def vault(self) -> "Vault":
        """The pool's vault. Raises UnavailableError if it was given none."""
        return self._coordinator.require_vault()

    def close(self, *, cancel: bool = False) -> None:
        """Waits for the jobs in flight, and leaves no process.

        Args:
            cancel: Cancel those jobs instead of waiting for them.
        """
        try:
            self._coordinator.close(cancel)
        finally:
            self._finalize.detach()

    async def aclose(self, *, cancel: bool = False) -> None:
        """As `close`, but without blocking the loop, which the jobs in flight may need for their tools.

        Args:
            cancel: Cancel those jobs instead of waiting for them.
        """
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
            f"{counts.running}/{scheduler.slots} running, {counts.queued} queued" if self._finalize.alive else "closed"
        )
        return f"<Pool [{', '.join(self._coordinator.languages)}] {state}>"
