"""Run a file of jobs, or one script over many inputs, into a results file that can be resumed.

  sandpool batch jobs.jsonl --enable jq --out results.jsonl
  sandpool batch --jq .name --each data/ 'more/**/*.json' --out names.jsonl
  sandpool batch --file score.js --each-line rows.jsonl --out scores.jsonl --resume

Results come one a line, in the order of the input. docs/batch.md is the manual.
Exit status: 0 every job succeeded, 1 some did not, 2 bad usage or input, 130 interrupted.
"""

import argparse
import dataclasses
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sandpool.batch.each import plan_each_file, plan_each_line
from sandpool.batch.jobs_file import plan_jobs_file
from sandpool.batch.plan import Plan, status_of
from sandpool.batch.report import progress, summary
from sandpool.batch.results_file import Destination
from sandpool.batch.run import coordinator_for, run_plan
from sandpool.batch.tally import Tally
from sandpool.cli.options import add_settings, read_settings
from sandpool.cli.script_options import add_script, script_job, with_packages_for
from sandpool.model.errors import invalid
from sandpool.model.job import Job
from sandpool.model.settings import Settings
from sandpool.model.terminal import remark


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="?", type=Path, metavar="JOBS.jsonl", help="requests as for serve, one a line")
    parser.add_argument("--out", required=True, type=Path, metavar="RESULTS.jsonl", help="where the answers go")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="keep the results in --out, and run the other jobs")
    existing.add_argument("--overwrite", action="store_true", help="drop the results in --out, and start again")
    parser.add_argument("--fail-fast", action="store_true", help="stop after the first job that fails")
    section = parser.add_argument_group("inputs for one script", "Each is the source called input.")
    section.add_argument("--each", nargs="+", action="extend", metavar="PATH", help="files, folders and globs")
    section.add_argument("--each-line", type=Path, metavar="FILE", help="each line of this file that is not blank")
    add_script(parser, required=False)
    section = parser.add_argument_group("a Dask cluster", "Needs the dask extra.")
    section.add_argument("--scheduler", metavar="ADDRESS", help="run the scripts there, as in tcp://HOST:8786")
    section.add_argument("--shared-sources", action="store_true", help="workers read files themselves, at these paths")
    add_settings(parser, "pool", "tenants", "packages", "sandbox", "files", "vault", "limits", "max_recording_bytes")


def _check_usage(options: argparse.Namespace, script: Job | None) -> None:
    if [options.jobs, options.each, options.each_line].count(None) != 2:
        raise invalid("give exactly one of a jobs file, --each PATH... and --each-line FILE")
    if options.jobs is None and script is None:
        raise invalid("--each and --each-line need a script: --js, --ts, --jq, --python or --file")
    if options.jobs is not None and (script or options.arg or options.argjson or options.flags or options.language):
        raise invalid("a jobs file holds its own scripts and arguments; to run one script, use --each or --each-line")
    if options.jobs is not None and (options.with_file or options.slurpfile or options.rawfile):
        raise invalid('each job in a jobs file names its own "files"; to run one script, use --each or --each-line')
    if options.jobs is not None and (options.seed is not None or options.now is not None):
        raise invalid('each job in a jobs file has its own "seed" and "now"; for one script, use --each or --each-line')
    if str(options.out) == "-":
        raise invalid("--out must be a file, so that it can be resumed; to stream answers, use `sandpool serve`")
    if options.shared_sources and options.scheduler is None:
        raise invalid("--shared-sources is for a cluster; give --scheduler too")
    if options.workers and options.scheduler is not None:
        raise invalid("on a cluster, each Dask worker runs as many jobs as it has threads; leave out --workers")


def _plan(options: argparse.Namespace, script: Job | None, settings: Settings, destination: Destination) -> Plan:
    for name in filter(None, (options.file, options.config)):
        destination.refuse_input(name, status_of(name))
    if script is None:
        return plan_jobs_file(options.jobs, settings, destination)
    if options.each:
        return plan_each_file(script, options.each, settings, destination)
    return plan_each_line(script, options.each_line, settings, destination)


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise invalid('--scheduler needs the dask extra: in sandpool\'s folder, run pip install ".[dask]"') from None
    # Sources travel inside tasks on purpose: Dask can send those again when a worker dies, unlike scattered data.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
        try:
            client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise invalid(f"cannot reach a Dask scheduler at {address}: {error}") from None
        with closing(client):
            if not client.nthreads():  # type: ignore[no-untyped-call]
                remark("the cluster has no workers yet; waiting for one")
            yield client


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Yields a list to which SIGINT and SIGTERM are added when they arrive. A second one of a kind kills the process.

    The first does not raise, because the exception could land while a job is half started.
    """
    noted: list[int] = []

    def note(number: int, _: object) -> None:
        noted.append(number)
        signal.signal(number, signal.SIG_DFL)

    heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, note) for number in heeded}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run(options: argparse.Namespace) -> int:
    settings = read_settings(options)
    _check_usage(options, script := script_job(options, settings))
    if script:
        settings = dataclasses.replace(with_packages_for(script, settings), enable=(script.language,))
    destination = Destination(options.out, resume=options.resume, overwrite=options.overwrite)
    plan, tally = _plan(options, script, settings, destination), Tally()
    with ExitStack() as stack:
        client = None if options.scheduler is None else stack.enter_context(_client(options.scheduler))
        # Reserve a place in the stack for the signal handlers. They are installed later, but must stay until the
        # coordinator is closed.
        signals = stack.enter_context(ExitStack())
        coordinator = coordinator_for(settings, client, options.shared_sources)
        stack.callback(coordinator.close, cancel=True)
        turns = stack.enter_context(closing(run_plan(coordinator, plan, destination, tally, options.fail_fast)))
        next(turns)
        resumed, began, noted = tally.done, time.monotonic(), signals.enter_context(_noting_signals())
        with progress(tally, plan.total) as draw:
            for _ in turns:
                if noted:
                    break
                draw()
        print(summary(tally, plan.total, resumed, time.monotonic() - began), file=sys.stderr)
    return 128 + noted[0] if noted else int(tally.failed > 0)
