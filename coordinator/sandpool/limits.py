"""What one job may use, and how a job's wishes meet the owner's ceiling."""

from dataclasses import dataclass, fields
from typing import NamedTuple

from sandpool.errors import invalid

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """A field left as None is the pool's or, for a pool, the default."""

    timeout_ms: int | None = None
    max_output_bytes: int | None = None
    max_input_bytes: int | None = None
    max_memory_bytes: int | None = None
    max_script_bytes: int | None = None
    max_tool_calls: int | None = None
    max_tool_bytes: int | None = None
    tool_timeout_ms: int | None = None
    max_concurrent_tool_calls: int | None = None


class Bounds(NamedTuple):
    """Limits with every field settled. The values here are the defaults."""

    timeout_ms: int = 5000
    max_output_bytes: int = MIB
    max_input_bytes: int = 16 * MIB
    max_memory_bytes: int = 256 * MIB
    max_script_bytes: int = 256 * KIB
    max_tool_calls: int = 1000
    max_tool_bytes: int = MIB
    tool_timeout_ms: int = 60_000
    max_concurrent_tool_calls: int = 16


_ANY = 1 << 53
HIGHEST = Bounds(3_600_000, 256 * MIB, 512 * MIB, 2 * GIB, 16 * MIB, _ANY, _ANY, _ANY, _ANY)
_MAY_BE_ZERO = {"max_output_bytes", "max_input_bytes", "max_tool_calls"}


def wire_name(field: str) -> str:
    first, *rest = field.split("_")
    return first + "".join(word.title() for word in rest)


def flag_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def _given(limits: Limits | None) -> dict[str, int]:
    if limits is None:
        return {}
    if not isinstance(limits, Limits):
        raise invalid(f"limits must be a sandpool.Limits, not {type(limits).__name__}")
    given = {f.name: value for f in fields(limits) if (value := getattr(limits, f.name)) is not None}
    for name, value in given.items():
        least = 0 if name in _MAY_BE_ZERO else 1
        if type(value) is not int or value < least:
            raise invalid(f"limits.{wire_name(name)} is {value!r:.40}; it must be a whole number, at least {least}")
    return given


class Allowance:
    """A pool's defaults and its ceiling."""

    def __init__(self, limits: Limits | None = None, max_limits: Limits | None = None) -> None:
        defaults, ceiling = _given(limits), _given(max_limits)
        for name, value in (*defaults.items(), *ceiling.items()):
            if value > getattr(HIGHEST, name):
                raise invalid(f"limits.{wire_name(name)} is {value}, above the most allowed, {getattr(HIGHEST, name)}")
        for name, most in ceiling.items():
            if defaults.setdefault(name, min(most, getattr(Bounds(), name))) > most:
                raise invalid(f"limits.{wire_name(name)} is {defaults[name]}, above the {most} in max_limits")
        self.defaults = Bounds(**defaults)
        self.ceiling = self.defaults._replace(**ceiling)

    def settle(self, limits: Limits | None) -> Bounds:
        if limits is None:
            return self.defaults
        given = _given(limits)
        for name, value in given.items():
            if value > (most := getattr(self.ceiling, name)):
                advice = f"; its owner can raise that with {flag_name(name)}" if value <= getattr(HIGHEST, name) else ""
                raise invalid(f"limits.{wire_name(name)} is {value}, above this pool's {most}{advice}")
        return self.defaults._replace(**given)
