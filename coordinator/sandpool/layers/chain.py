"""A layer, as a chain of what each cell changed. The coordinator never looks inside a patch."""

from typing import NamedTuple

from sandpool.layers.account import Account, Link, items
from sandpool.sources.files import GivenFiles
from sandpool_workers.wire.messages import Kept, Layer

BYTES_PER_PATCH = 64  # What a patch takes in memory besides its own bytes.
_BYTES_PER_CHANGE, _BYTES_PER_GLOBAL = 512, 40
# A chain is made into one link again when it is this much larger than its largest. That costs as much as the whole
# chain, but at least a third of the chain is then new, so the cost for each byte that cells change stays constant.
_MAX_GROWTH, _FREE_GROWTH_BYTES = 1.5, 32 << 10


class Change:
    """What one job changed in its engine. A worker's claim to hold a session's state is a weak reference to this."""

    __slots__ = ("__weakref__", "kept", "patches", "size")

    def __init__(self, patches: list[bytes], kept: Kept) -> None:
        self.patches, self.kept = patches, kept
        self.size = _BYTES_PER_CHANGE + _BYTES_PER_GLOBAL * len(kept.globals)
        self.size += sum(BYTES_PER_PATCH + len(patch) for patch in patches)


Chain = Link[Change]


class Origin(NamedTuple):
    """Where a job starts from if it is a cell, a call of a prepared script, or the preparing of one."""

    layer: Chain | None  # There is none until a session has kept a cell, or a script has been prepared.
    files: GivenFiles  # Those that were given before this job.
    room: int = 0  # How many bytes of patches the pool's sessions have room for.
    account: Account | None = None  # Whose room that is.
    cell: int = 0  # A cell's number, from 1.
    started_ns: int = 0  # For a cell, the time on its session's monotonic clock.


def flattened(chain: Chain) -> Layer:
    return Layer([patch for change in items(chain) for patch in change.patches], chain.item.kept)


def is_worth_compacting(chain: Chain) -> bool:
    return chain.total > _MAX_GROWTH * chain.largest + _FREE_GROWTH_BYTES
