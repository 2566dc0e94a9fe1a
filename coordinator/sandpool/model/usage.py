"""What a job used."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """What a job used, however it ended. All are zero if it never started. Its script can change none of them.

    Attributes:
        cpu_ms: Its time on a processor, as the kernel counted it. Sleeping, waiting and being paused are not in it.
        peak_memory_bytes: The most memory that it had, with the engine's own. This is what `max_memory_bytes` bounds.
        tool_wait_ms: How long it waited for tools. This is what `tool_timeout_ms` bounds.
    """

    cpu_ms: float = 0.0
    peak_memory_bytes: int = 0
    tool_wait_ms: float = 0.0


NO_USAGE = Usage()
