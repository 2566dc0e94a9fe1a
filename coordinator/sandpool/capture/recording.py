"""One run of a command: what it wrote, how it ended, and where that is kept."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import PurePath

from sandpool.capture.picks import Picks, pick
from sandpool.capture.process import Ending, run_command
from sandpool.capture.sample import Sample
from sandpool.model.errors import StorageError
from sandpool.model.failure import STORAGE, VALIDATION, Failure
from sandpool.vault import Stored, Vault
from sandpool.vault.spool import Spool
from sandpool.vault.text import NOT_TEXT

_STREAMS = ("stdout", "stderr")
_VERIFIES = re.compile(r"test|check|verif|lint|valid|sum\b|diff\b|cmp\b|mypy|tsc\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Recording:
    """One run of a command.

    `failure` is set if the command could not start or its output could not be stored, but not if it merely exited with
    an error.
    """

    ending: Ending
    samples: dict[str, Sample]
    picks: Picks
    stored: Stored | None
    failure: Failure | None

    @property
    def status(self) -> str:
        return "failed" if self.ending.exit_code else "success"

    @property
    def warnings(self) -> list[str]:
        late = ["a process that the command started still runs; what it writes from now on is not captured"]
        not_text = [f"{name} {NOT_TEXT}" for name, sample in self.samples.items() if not sample.is_text]
        return not_text + late * self.ending.left_running


def record(command: Sequence[str], open_vault: Callable[[], Vault], max_bytes: int) -> Recording:
    """Runs `command`, even if the vault is unusable, and stores its output whole or not at all.

    `max_bytes` is the budget of the view that the lines are picked for.
    """
    samples = {name: Sample() for name in _STREAMS}
    spools: dict[str, Spool] = {}
    stored = failure = None

    def receive(stream: str, block: bytes) -> None:
        samples[stream].feed(block)
        if spools:
            spools[stream].write(block)

    with ExitStack() as cleanup:
        try:
            vault = cleanup.enter_context(open_vault())
            spools = {name: cleanup.enter_context(closing(Spool(vault))) for name in _STREAMS}
        except StorageError as error:
            failure = error.failure
        ending = run_command(command, receive)
        for sample in samples.values():
            sample.feed(b"", last=True)
        picks = pick(samples, failed=ending.exit_code != 0, max_bytes=max_bytes)
        if ending.start_error:
            failure = Failure(VALIDATION, "command_not_started", ending.start_error)
        elif spools:
            # Only the program is named: its arguments may hold secrets.
            program = re.sub(r"[^\w.+-]", "_", PurePath(command[0]).name)[:60]
            try:
                stored = vault.store(
                    spools["stdout"].whole(),
                    stderr=spools["stderr"].whole(),
                    exit_code=ending.exit_code,
                    producer=f"capture:{program}",
                    sensitive=picks.parser == "test-output" or any(map(_VERIFIES.search, command)),
                )
            except StorageError as error:
                failure = error.failure
            except KeyboardInterrupt:
                failure = Failure(STORAGE, "interrupted", "storing the output was interrupted")
    return Recording(ending, samples, picks, stored, failure)
