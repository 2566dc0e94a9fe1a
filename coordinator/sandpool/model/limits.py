"""What one job may use, and how a job's wishes meet the owner's ceiling.

Each limit is written once, as a field of `Limits`. Its flag, its variable, its name on the wire, its help and its
checks are all made from that field.
"""

from collections import namedtuple
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from sandpool.model.errors import invalid

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
ANY_SIZE = 1 << 53  # This is the top of the range of integers that every JSON client can hold exactly.
OFF = ANY_SIZE  # A limit with this value is never reached, and is shown as off.


class Definition(NamedTuple):
    about: str
    default: int
    highest: int = ANY_SIZE  # The most that an owner may raise it to.
    minimum: int = 1
    for_tools: bool = False  # Such a limit is left out wherever scripts cannot have tools.

    @property
    def default_text(self) -> str:
        return "off" if self.default == OFF else str(self.default)


def _limit(about: str, **facts: Any) -> Any:
    return field(default=None, metadata={"definition": Definition(about, **facts)})


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """What a job may use. A field that is left as None has the pool's value or, for a pool, the default."""

    timeout_ms: int | None = _limit("wall time while a script runs", default=5000, highest=3_600_000)
    max_output_bytes: int | None = _limit(
        "stdout, stderr, value and files together", default=MIB, highest=256 * MIB, minimum=0
    )
    max_input_bytes: int | None = _limit(
        "sources, args and inline files together", default=16 * MIB, highest=512 * MIB, minimum=0
    )
    max_memory_bytes: int | None = _limit("a script's memory", default=256 * MIB, highest=2 * GIB)
    max_script_bytes: int | None = _limit("a script's text", default=256 * KIB, highest=16 * MIB)
    max_tool_calls: int | None = _limit("tool calls in one job", default=1000, minimum=0, for_tools=True)
    max_tool_bytes: int | None = _limit("one call's arguments, or its reply", default=MIB, for_tools=True)
    tool_timeout_ms: int | None = _limit("all of a job's waiting on tools", default=60_000, for_tools=True)
    max_concurrent_tool_calls: int | None = _limit("one job's calls that overlap", default=16, for_tools=True)
    max_file_bytes: int | None = _limit("the files that are given by path, together", default=4 * GIB, minimum=0)
    max_recording_bytes: int | None = _limit(
        "a recording, besides its input", default=64 * MIB, highest=GIB, minimum=0, for_tools=True
    )
    max_cpu_ms: int | None = _limit("a script's time on a processor", default=OFF)
    max_queue_ms: int | None = _limit("a job's wait for its turn, after which it is refused", default=OFF)


LIMITS: dict[str, Definition] = {limit.name: limit.metadata["definition"] for limit in fields(Limits)}
# This is what `help(Limits)` shows.
Limits.__doc__ = f"{Limits.__doc__}\n\nArgs:\n" + "".join(
    f"    {name}: {limit.about} ({limit.default_text} by default)\n" for name, limit in LIMITS.items()
)

if TYPE_CHECKING:

    class Bounds:
        """Limits with every field settled: a named tuple with the same fields, each of which is an int."""

        def __init__(self, **values: int) -> None: ...
        def __getattr__(self, name: str) -> int: ...
        def __iter__(self) -> Iterator[int]: ...
        def _replace(self, **values: int) -> Self: ...
        def _asdict(self) -> dict[str, int]: ...
else:
    Bounds = namedtuple("Bounds", LIMITS, defaults=[limit.default for limit in LIMITS.values()])


def wire_name(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def _given(limits: Limits | None) -> dict[str, int]:
    """Checks the fields that are set, and returns them by name."""
    if limits is None:
        return {}
    if not isinstance(limits, Limits):
        raise invalid(f"limits must be a sandpool.Limits, not {type(limits).__name__}")
    given = {name: value for name in LIMITS if (value := getattr(limits, name)) is not None}
    for name, value in given.items():
        if type(value) is not int or value < LIMITS[name].minimum:
            rule = f"it must be a whole number, at least {LIMITS[name].minimum}"
            raise invalid(f"limits.{wire_name(name)} is {value!r:.40}; {rule}")
    return given


class Allowance:
    """A pool's default limits, and the ceiling: the most that a job may ask for."""

    def __init__(self, limits: Limits | None = None, max_limits: Limits | None = None) -> None:
        defaults, ceiling = _given(limits), _given(max_limits)
        for name, value in (*defaults.items(), *ceiling.items()):
            if value > LIMITS[name].highest:
                raise invalid(f"limits.{wire_name(name)} is {value}, above the most allowed, {LIMITS[name].highest}")
        for name, maximum in ceiling.items():
            if defaults.setdefault(name, min(maximum, LIMITS[name].default)) > maximum:
                raise invalid(f"limits.{wire_name(name)} is {defaults[name]}, above the {maximum} in max_limits")
        self.defaults = Bounds(**defaults)
        self.ceiling = self.defaults._replace(**ceiling)

    def settle(self, limits: Limits | None) -> Bounds:
        """Returns a job's own limits, with the pool's defaults for the rest.

        Raises RejectedError if one is above the ceiling.
        """
        if limits is None:
            return self.defaults
        given = _given(limits)
        for name, value in given.items():
            if value > (maximum := getattr(self.ceiling, name)):
                advice = f"; its owner can raise that with {flag_name(name)}, or in max_limits"
                advice = advice if value <= LIMITS[name].highest else ""
                raise invalid(f"limits.{wire_name(name)} is {value}, above this pool's {maximum}{advice}")
        return self.defaults._replace(**given)
