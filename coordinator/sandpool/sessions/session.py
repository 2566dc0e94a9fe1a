"""One session: what it holds, and how a cell's outcome changes that. There is no I/O here.

The scheduler gives a session's requests their turns one at a time, and only the one whose turn it is changes anything.
"""

import time
from typing import NamedTuple

from sandpool.layers.account import Account, Link
from sandpool.layers.chain import Chain, Change, Origin, is_worth_compacting
from sandpool.model.errors import RejectedError, ScriptError, invalid
from sandpool.model.failure import INTERRUPTIONS
from sandpool.model.languages import engine_named
from sandpool.model.limits import Limits
from sandpool.pool.outcome import Outcome
from sandpool.recordings.format import Run
from sandpool.recordings.tape import memory_size
from sandpool.sources.files import GivenFiles
from sandpool_workers.wire.messages import CLOCK_ORIGIN_NS, Keep

_BYTES_PER_SESSION = 1024


class Suspended(NamedTuple):
    run: Run
    files: GivenFiles  # The session's, and then the cell's own.


class SessionState(NamedTuple):
    """All that a session holds. It is immutable, so forks share it, and a cell is undone by keeping the old one."""

    files: GivenFiles
    # The run of each cell that was kept. A link is also charged for the files that came with it, and may have no run.
    history: Link[Run | None]
    layer: Chain | None = None
    suspended: Link[Suspended] | None = None
    cells_run: int = 0  # This counts those that were undone, as whoever wrote them does.


def as_refusal(error: ScriptError) -> RejectedError:
    """Turns the error of passing `max_session_bytes` into a refusal, for a request that is not a cell."""
    return invalid(error.failure.message, error.failure.reason)


class Session:
    """A session's state between its cells. To the pool it is a `pool.state.Resident`.

    Args:
        dialect: The name of its language, or of a dialect of that, for the cells that name none.
        limits: For the cells that give none.
        clock_ns: The time on its monotonic clock, which goes on in whatever process it is restored.
        packages: The hash of the packages that its first cells ran with, if it was restored.
        can_be_dumped: With False, it keeps no recordings of its cells.
    """

    __slots__ = (
        *("_account", "_charge", "_clock_lead_ns", "_own_layer_bytes", "_state"),
        *("can_be_dumped", "dialect", "language", "limits", "packages"),
    )

    def __init__(
        self,
        account: Account,
        dialect: str,
        limits: Limits | None,
        state: SessionState,
        *,
        clock_ns: int = CLOCK_ORIGIN_NS,
        packages: str | None = None,
        can_be_dumped: bool = True,
    ) -> None:
        self._account, self._clock_lead_ns = account, clock_ns - time.monotonic_ns()
        self._state: SessionState | None = state
        self._charge: Link[None] | None = account.link(None, None, _BYTES_PER_SESSION)
        self._own_layer_bytes = state.layer.total if state.layer else 0  # The part that no fork shares.
        self.dialect, self.language, self.limits = dialect, engine_named(dialect).language, limits
        self.packages, self.can_be_dumped = packages, can_be_dumped

    @property
    def tenant(self) -> str | None:
        return self._account.tenant

    def check_tenant(self, named: str | None) -> None:
        """Raises RejectedError if a cell names a tenant that is not this session's."""
        if named not in (None, self.tenant):
            raise invalid(f"a cell has its session's tenant, {self.tenant!r}, so it cannot have {named!r:.80}")

    @property
    def is_open(self) -> bool:
        return self._state is not None

    @property
    def state(self) -> SessionState:
        if (state := self._state) is None:
            raise invalid("the session is closed", "unknown_session")
        return state

    @property
    def clock_ns(self) -> int:
        return time.monotonic_ns() + self._clock_lead_ns

    @property
    def latest(self) -> Change | None:
        state = self._state
        return state.layer.item if state and state.layer else None

    @property
    def needs_image(self) -> bool:
        """Whether its next cell is to compact its layer. That waits while the pool has no room for the new one."""
        layer = self._state and self._state.layer
        if not (layer and is_worth_compacting(layer)):
            return False
        return layer.total <= self._account.room + self._own_layer_bytes

    def next_cell(self, may_compact: bool) -> tuple[Origin, Keep]:
        """Returns where the next cell starts from, and what it is to keep."""
        state, account = self.state, self._account
        compacts = may_compact and self.needs_image
        room = account.room + self._own_layer_bytes * compacts
        origin = Origin(state.layer, state.files, room, account, state.cells_run + 1, self.clock_ns)
        return origin, Keep.EVERYTHING if compacts else Keep.CHANGES

    def take_up(self, cell: int, keep: Keep, outcome: Outcome) -> None:
        """Keeps, suspends or undoes the cell that has just run. The outcome fails if there is no room for it."""
        before = self.state
        state = before._replace(cells_run=max(before.cells_run, cell), suspended=None)
        run, files, change, reason = (
            outcome.run,
            outcome.given_files,
            outcome.change,
            outcome.failure and outcome.failure.reason,
        )
        if run is None or files is None:
            # A resumed cell that is interrupted before it is back where it was suspended can be resumed again.
            self._state = before if before.suspended and reason in INTERRUPTIONS else state
            return
        file_bytes = files.bytes_held(len(state.files.entries))
        try:
            if outcome.pending:
                state = state._replace(suspended=self._charged(Suspended(run, files)))
            elif change:
                state = self._with_change(state, keep, change, run if self.can_be_dumped else None, file_bytes)
                state, outcome.is_kept = state._replace(files=files.all_mounted()), True
        except ScriptError as error:
            outcome.fail(error.failure)
        self._state = state

    def _with_change(
        self, state: SessionState, keep: Keep, change: Change, run: Run | None, file_bytes: int
    ) -> SessionState:
        history = state.history
        if run or file_bytes:
            history = self._account.link(history, run, file_bytes + (memory_size(run) if run else 0))
        if keep is Keep.EVERYTHING:
            layer = self._account.link(None, change, change.size, credit=self._own_layer_bytes)
            self._own_layer_bytes = change.size
        else:
            layer = self._account.link(state.layer, change, change.size)
            self._own_layer_bytes += change.size
        return state._replace(history=history, layer=layer)

    def finish_rebuilding(self, cells_run: int, suspended: Suspended | None) -> None:
        """Raises ScriptError if the pool has no room for the suspended cell."""
        self._state = self.state._replace(cells_run=cells_run, suspended=suspended and self._charged(suspended))

    def _charged(self, cell: Suspended) -> Link[Suspended]:
        size = memory_size(cell.run) + cell.files.bytes_held(len(self.state.files.entries))
        return self._account.link(None, cell, size)

    def fork(self) -> "Session":
        """Raises ScriptError if the pool has no room for another session."""
        branch = Session(
            *(self._account, self.dialect, self.limits, self.state),
            clock_ns=self.clock_ns,
            packages=self.packages,
            can_be_dumped=self.can_be_dumped,
        )
        self._own_layer_bytes = branch._own_layer_bytes = 0
        return branch

    def close(self) -> None:
        self._state = self._charge = None
