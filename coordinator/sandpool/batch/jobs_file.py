"""The plan of a file of requests, one a line."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sandpool.batch.plan import InputStamps, Item, Plan, status_of
from sandpool.batch.results_file import Destination
from sandpool.batch.steady_file import SteadyFile, lines_of
from sandpool.errors import SandpoolError
from sandpool.limits import Allowance
from sandpool.protocol import requests
from sandpool.protocol.answers import bad_line_answer
from sandpool.protocol.lines import Line, line_limit
from sandpool.settings import Settings


def _item(line: Line) -> Item:
    try:
        return Item(requests.parse_line(line), len(line.data))
    except SandpoolError as error:
        return Item(bad_line_answer(line, error.failure))


def _paths_in(work: object) -> Iterator[str]:
    if isinstance(work, requests.Derive):
        yield from (source.path for source in work.sources if source.path is not None)
    elif isinstance(work, requests.Batch):
        for step in work.steps:
            with suppress(SandpoolError):  # a bad step reads nothing
                yield from _paths_in(requests.parse_step(step))


def plan_jobs_file(path: Path, settings: Settings, destination: Destination) -> Plan:
    file, most = SteadyFile(path), line_limit(Allowance(settings.limits, settings.max_limits).ceiling)
    destination.refuse_input(path, file.status)
    total, stamps = 0, InputStamps(settings)
    for line in lines_of(file.blocks(hashing=True), most):
        total += 1
        if settings.root:  # without one, no request can name a file
            for name in _paths_in(_item(line).work):
                destination.refuse_input(name, status := status_of(settings.root / name))
                stamps.add(ascii(name), status)
    fingerprints = {"jobs file": file.fingerprint(), "inputs": stamps.fingerprint()}
    return Plan(total, fingerprints, lambda: map(_item, lines_of(file.blocks(), most)))
