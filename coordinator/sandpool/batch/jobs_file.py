"""Plans a batch from a file of requests, one a line."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sandpool.batch.plan import InputStamps, Item, Plan, packages_fingerprint, status_of
from sandpool.batch.results_file import Destination
from sandpool.batch.steady_file import SteadyFile, lines_of
from sandpool.model.errors import SandpoolError
from sandpool.model.settings import Settings
from sandpool.service.requests import Refused
from sandpool.wire.answers import answer_to, bad_line_answer, numbered
from sandpool.wire.lines import InputLine, line_limit
from sandpool.wire.messages import BatchMessage, Message, ScriptMessage
from sandpool.wire.parsing import parse_line


def _item(line: InputLine) -> Item:
    try:
        message = parse_line(line)
    except SandpoolError as error:
        answer = bad_line_answer(line, error.failure)
        return Item(answer["id"], Refused("derive", numbered(line, error.failure)), lambda _: answer)
    return Item(message.id, message.request(), partial(answer_to, message), len(line.data))


def _paths_in(message: Message) -> Iterator[str]:
    if isinstance(message, ScriptMessage):
        yield from (source.path for source in message.sources if source.path is not None)
        yield from (file.path for file in message.files if file.path is not None)
    elif isinstance(message, BatchMessage):
        for step in message.steps:
            yield from _paths_in(step.message)


def _paths_named_by(line: InputLine) -> list[str]:
    try:
        return list(_paths_in(parse_line(line)))
    except SandpoolError:  # A line that cannot be read opens no file.
        return []


def plan_jobs_file(path: Path, settings: Settings, destination: Destination) -> Plan:
    file, max_bytes = SteadyFile(path), line_limit(settings.allowance().ceiling)
    destination.refuse_input(path, file.status)
    total, stamps = 0, InputStamps(settings)
    for line in lines_of(file.blocks(hashing=True), max_bytes):
        total += 1
        if settings.root:  # Without a root, no request can name a file.
            for name in _paths_named_by(line):
                destination.refuse_input(name, status := status_of(settings.root / name))
                stamps.add(ascii(name), status)
    fingerprints = {"jobs file": file.fingerprint(), "inputs": stamps.fingerprint()} | packages_fingerprint(settings)
    return Plan(total, fingerprints, lambda: map(_item, lines_of(file.blocks(), max_bytes)))
