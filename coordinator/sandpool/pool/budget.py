"""The time that a job may still use. This is plain arithmetic: the caller reads the clock, in seconds."""

import enum
import math

from sandpool.model.limits import Bounds

# A worker may still be cleaning up after its last job when it is sent the next, and that is not the script's time. But
# only the worker can say when the script began, so it is believed up to this much and no more.
MAX_START_DELAY = 1.0
# A job keeps its slot this long while it waits for a tool, as a quicker reply is not worth starting another job for.
MIN_HOLD = 0.002
MAX_HOLD = 0.25


class Account(enum.IntEnum):
    """Whose time is passing."""

    SCRIPT = 0  # The script runs or sleeps. `timeoutMs` bounds this.
    TOOLS = 1  # The script waits for a tool. `toolTimeoutMs` bounds this.
    POOL = 2  # The script could go on, but has no slot. That is the pool's doing, and no limit counts it.


class Budget:
    """Begins on the script's account, at the moment that the job is sent to its worker."""

    __slots__ = ("_account", "_credit", "_left", "_since", "sent", "tool_seconds")

    def __init__(self, bounds: Bounds, now: float) -> None:
        self._left = [bounds.timeout_ms / 1000, bounds.tool_timeout_ms / 1000, math.inf]  # by Account
        self._account = Account.SCRIPT
        self.sent = self._since = now
        self._credit = 0.0
        self.tool_seconds = 0.0  # Its waiting for tools, up to the last `switch`.

    @property
    def deadline(self) -> float:
        """When the current account runs out."""
        return self._since + self._left[self._account]

    @property
    def hold_until(self) -> float:
        """While the script waits for a tool: when the job should let a queued job have its slot.

        A job that gives up its slot may have to wait for a whole other job to get it back, and one that makes many
        short calls would do so after each. So the time that a job has waited for a slot becomes credit, which it
        spends on keeping its slot through later calls. The job then takes at most about twice as long as it would
        alone, and the slot is idle for no longer than the job had been made to wait.
        """
        return self._since + min(MAX_HOLD, MIN_HOLD + self._credit)

    def script_began(self, began: float) -> None:
        """Gives back the time between sending the job and the moment at which its worker says that the script began."""
        if began > self.sent:  # A worker can claim any number, and this also refuses NaN.
            self._left[Account.SCRIPT] += min(MAX_START_DELAY, began - self.sent)

    def extend(self, seconds: float) -> None:
        self._left[Account.SCRIPT] += seconds

    def switch(self, account: Account, now: float) -> None:
        """Charges the time since the last switch to the current account, and goes on with this one."""
        if self._account is Account.TOOLS:
            self.tool_seconds += now - self._since
            self._credit -= max(0.0, min(now, self.hold_until) - self._since - MIN_HOLD)
        elif self._account is Account.POOL:
            self._credit += now - self._since
        self._left[self._account] -= now - self._since
        self._account, self._since = account, now
