"""`Pool`, the door through which a Python program runs scripts."""

import os
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from sandpool.library import mapping, waiting
from sandpool.library.options import Given, JobOptions, given, job_from, required_answers
from sandpool.library.script import PreparedScript
from sandpool.library.session import Session
from sandpool.model.callbacks import check_callback
from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.job import Functions, Job, Tools
from sandpool.model.languages import engine_named
from sandpool.model.limits import GIB, Limits
from sandpool.model.settings import Settings, checked_packages
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Check, Derive, Open, Prepare, Rerun, Restore
from sandpool.service.results import refused
from sandpool.sessions.prepared import Prepared
from sandpool.tools.describe import describe
from sandpool.tools.toolset import Toolset

if TYPE_CHECKING:
    import asyncio

    from sandpool.vault import Vault

_Folder = str | os.PathLike[str]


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
        tools: Functions that scripts may call, by name; a dict among them is a namespace. They run in this process,
            outside the sandbox.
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
        max_session_bytes: The most memory that all of the pool's sessions and prepared scripts may hold together.
        max_running_per_tenant: How many of one tenant's jobs may have begun and not ended. See docs/tenants.md.
        max_queued_per_tenant: How many jobs one tenant may have queued. By default, as many as it leaves places free.
        max_session_bytes_per_tenant: One tenant's part of `max_session_bytes`. By default, as much as it leaves free.
        isolate_tenants: No worker process ever serves two tenants.
        on_result: Called with every result, before its caller has it, and perhaps on several threads at once.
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
        max_session_bytes: int = GIB,
        max_running_per_tenant: int | None = None,
        max_queued_per_tenant: int | None = None,
        max_session_bytes_per_tenant: int | None = None,
        isolate_tenants: bool = False,
        on_result: Callable[[Result], object] | None = None,
    ) -> None:
        check_callback("on_result", on_result)
        if languages is None:
            languages = os.environ.get("SANDPOOL_ENABLE", "")
        self._tools = Toolset().replaced(tools)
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
            max_session_bytes=max_session_bytes,
            max_running_per_tenant=max_running_per_tenant,
            max_queued_per_tenant=max_queued_per_tenant,
            max_session_bytes_per_tenant=max_session_bytes_per_tenant,
            isolate_tenants=bool(isolate_tenants),
        )
        self._coordinator = Coordinator(settings, on_result=on_result)
        self._finalize = weakref.finalize(self, self._coordinator.close, cancel=True)

    def _derive(self, job: Job, loop: "asyncio.AbstractEventLoop | None" = None) -> Derive:
        return Derive(job, waiting.toolbox(self._tools.replaced(job.tools, job.functions), loop))

    def run(self, language: str | Job, code: str | None = None, **options: Unpack[JobOptions]) -> Result:
        """Runs a job, and waits for its result. A script's failure is a result too.

        Args:
            language: The script's language; or a whole `Job`, in which case nothing else is given.
            code: The script.
            **options: The other fields of a `Job`.

        Raises:
            RejectedError: The job is invalid, or passes a limit on its input.
            UnavailableError: Its language is not enabled or not proven, or a source cannot be had.
        """
        return waiting.if_started(self._coordinator.run(self._derive(job_from(language, code, options))))

    def submit(self, language: str | Job, code: str | None = None, **options: Unpack[JobOptions]) -> Future[Result]:
        """As `run`, but it waits only for room in the queue. Cancelling the future kills the job, even as it runs."""
        return waiting.submit(self._coordinator, self._derive(job_from(language, code, options)), self)

    async def arun(self, language: str | Job, code: str | None = None, **options: Unpack[JobOptions]) -> Result:
        """As `run`, without blocking the loop, even while it waits for room in the queue.

        Cancelling it kills the job.
        """
        request = self._derive(job_from(language, code, options), waiting.running_loop())
        return cast(Result, await waiting.response_to(self._coordinator, request, self))

    def map(self, jobs: Iterable[Job], *, ordered: bool = True) -> Generator[Result, None, None]:
        """Yields a result for each job, even one that could not start. Closing the generator cancels the rest.

        Args:
            jobs: These are taken lazily, a little ahead of the results.
            ordered: Yield results in the order of the jobs, and not as they finish.
        """
        return mapping.results(self._coordinator, self._derive_each(jobs), ordered, self)

    def _derive_each(self, jobs: Iterable[Job]) -> Iterator[Derive | Result]:
        for job in jobs:
            if not isinstance(job, Job):
                raise invalid(f"map takes Job objects, not {type(job).__name__}")
            try:
                yield self._derive(job)
            except SandpoolError as error:
                yield refused(Derive(job), error.failure)

    def check(self, language: str | Job, code: str | None = None, **options: Unpack[JobOptions]) -> None:
        """Compiles a script, and runs none of it. It takes what `run` takes, since jq needs its args and files.

        Raises:
            ScriptError: The script does not compile. Its `failure` has the line.
        """
        self._coordinator.run(Check(job_from(language, code, options))).check()

    async def acheck(self, language: str | Job, code: str | None = None, **options: Unpack[JobOptions]) -> None:
        """As `check`, without blocking the loop."""
        (await waiting.response_to(self._coordinator, Check(job_from(language, code, options)), self)).check()

    def _prepared(self, request: Prepare, loading: Result) -> PreparedScript:
        loading.check()
        tools = self._tools.replaced(request.job.tools, request.job.functions)
        return PreparedScript(self, self._coordinator, request.script, tools, request.job.on_output)

    def prepare(
        self, language: str | Job, code: str | None = None, *, entry: str | None = None, **options: Unpack[JobOptions]
    ) -> PreparedScript:
        """Loads a script once, so that it can be called many times. Each call starts from the same state.

        Args:
            language: The script's language; or a whole `Job`.
            code: The script.
            entry: The top-level function or export that a call calls; "default" is the default export. The top level
                runs now. Without an entry the script is only compiled, and each call runs all of it.
            **options: The other fields of a `Job`, which apply to each call.

        Raises:
            ScriptError: The script does not compile, its top level fails, or it has no such entry.
        """
        job = job_from(language, code, options)
        request = Prepare(job, Prepared(), entry, self._derive(job).toolbox)
        return self._prepared(request, self._coordinator.run(request))

    async def aprepare(
        self, language: str | Job, code: str | None = None, *, entry: str | None = None, **options: Unpack[JobOptions]
    ) -> PreparedScript:
        """As `prepare`, without blocking the loop."""
        job = job_from(language, code, options)
        request = Prepare(job, Prepared(), entry, self._derive(job, waiting.running_loop()).toolbox)
        return self._prepared(request, await waiting.response_to(self._coordinator, request, self))

    def _session(self, session: object, tools: Toolset) -> Session:
        return Session(self, self._coordinator, session, tools)

    def session(self, language: str, **options: Unpack[Given]) -> Session:
        """Opens a session of JavaScript, TypeScript or Python.

        Args:
            language: Its language.
            **options: Its `tenant`, the `files` that it starts with, and the `tools`, `functions` and `limits` of
                each cell that gives none.
        """
        tools, setting = given(options, self._tools)
        return self._session(self._coordinator.perform(Open(language, *setting)), tools)

    async def asession(self, language: str, **options: Unpack[Given]) -> Session:
        """As `session`, without blocking the loop."""
        tools, setting = given(options, self._tools)
        return self._session(await waiting.response_to(self._coordinator, Open(language, *setting), self), tools)

    def restore(self, dump: bytes, **options: Unpack[Given]) -> Session:
        """Makes a session again. If this pool's engine or packages differ, it replays the cells, and calls no tool.

        Args:
            dump: What `Session.dump` gave, in any process.
            **options: The `files` that it was given by path, and its `tools`, `functions`, `limits` and `tenant`.

        Raises:
            RejectedError: The dump cannot be used, or a file is missing or has changed.
            ScriptError: A cell did not do the same when it was replayed.
        """
        tools, setting = given(options, self._tools)
        return self._session(self._coordinator.perform(Restore(dump, *setting)), tools)

    async def arestore(self, dump: bytes, **options: Unpack[Given]) -> Session:
        """As `restore`, without blocking the loop."""
        tools, setting = given(options, self._tools)
        return self._session(await waiting.response_to(self._coordinator, Restore(dump, *setting), self), tools)

    def _rerun(
        self, recording: bytes, answers: Any, options: Given, loop: "asyncio.AbstractEventLoop | None" = None
    ) -> Rerun:
        tools, setting = given(options, self._tools)
        toolbox = None if answers is None else waiting.toolbox(tools, loop)
        return Rerun(recording, answers, toolbox, setting.files, setting.limits, tenant=setting.tenant)

    def replay(self, recording: bytes, **options: Unpack[Given]) -> Result:
        """Runs a recorded job again, and calls no tool. The result is the same, or else fails with `replay_diverged`.

        Args:
            recording: A result's `recording`, from any process.
            **options: The `files` that the job was given by path, and its `limits` and `tenant`.
        """
        return waiting.if_started(self._coordinator.run(self._rerun(recording, None, options)))

    async def areplay(self, recording: bytes, **options: Unpack[Given]) -> Result:
        """As `replay`, without blocking the loop."""
        return cast(Result, await waiting.response_to(self._coordinator, self._rerun(recording, None, options), self))

    def resume(self, recording: bytes, answers: Mapping[str, Any], **options: Unpack[Given]) -> Result:
        """Goes on with a suspended job. No call that was answered is made again, and the result has all its output.

        Args:
            recording: The suspended result's `recording`, from any process.
            answers: By the id of each pending call: an `Approve`, or a value or an exception for the tool's reply.
            **options: The `files` that the job was given by path, and its `tools`, `functions`, `limits` and `tenant`.
        """
        return waiting.if_started(self._coordinator.run(self._rerun(recording, required_answers(answers), options)))

    async def aresume(self, recording: bytes, answers: Mapping[str, Any], **options: Unpack[Given]) -> Result:
        """As `resume`, without blocking the loop."""
        request = self._rerun(recording, required_answers(answers), options, waiting.running_loop())
        return cast(Result, await waiting.response_to(self._coordinator, request, self))

    def status(self) -> dict[str, Any]:
        """Returns the answer to a `status` request.

        It waits until every enabled language has been checked, so it also serves to warm up a pool.
        """
        return self._coordinator.status().as_dict()

    def describe(
        self,
        language: str,
        *,
        tools: Tools | None = None,
        functions: Functions | None = None,
        limits: Limits | None = None,
    ) -> str:
        """Text for a model's prompt: the guest API, the limits, and each tool's signature and docstring.

        Args:
            language: The language that the model is to write.
            tools: The tools to describe, in place of the pool's.
            functions: The functions to describe.
            limits: The limits to describe, where they differ from the pool's.
        """
        bounds = self._coordinator.allowance.settle(limits)
        engine = self._coordinator.settings.engine(engine_named(language).language)
        packages = self._coordinator.packages.get(engine.language, ())
        return describe(engine, bounds, self._tools.replaced(tools, functions), packages)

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
