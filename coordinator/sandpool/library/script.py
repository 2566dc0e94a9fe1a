"""`PreparedScript`, which is loaded once and then called many times."""

from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, Any, Self, cast

from sandpool.library import mapping, waiting
from sandpool.model.errors import SandpoolError
from sandpool.model.job import OnOutput
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Call
from sandpool.service.results import refused
from sandpool.sessions.prepared import Prepared
from sandpool.tools.toolset import Toolset

if TYPE_CHECKING:
    import asyncio


class PreparedScript:
    """A script whose every call starts from the state just after it was loaded. `Pool.prepare` makes one.

    It is thread-safe, and its calls run on all the pool's workers. While idle it holds only memory, which `close` gives
    back. See docs/prepared.md.
    """

    def __init__(
        self,
        pool: object,
        coordinator: Coordinator,
        prepared: Prepared,
        tools: Toolset,
        on_output: OnOutput | None = None,
    ) -> None:
        self._on_output = on_output
        self._pool, self._coordinator, self._prepared, self._tools = pool, coordinator, prepared, tools

    @property
    def language(self) -> str:
        """The full name of its language."""
        return self._prepared.dialect

    def _call(self, arguments: tuple[Any, ...], loop: "asyncio.AbstractEventLoop | None" = None) -> Call:
        toolbox = waiting.toolbox(self._tools, loop)
        return Call(self._prepared, self._prepared.encoded(arguments), toolbox, on_output=self._on_output)

    def call(self, *arguments: Any) -> Result:
        """Makes one call, and waits for its result. A script's failure is a result too.

        Args:
            *arguments: JSON values for the entry. A script without one takes a single value, as its source `input`.

        Raises:
            RejectedError: The arguments have no JSON form or are too large, or the script is closed.
        """
        return waiting.if_started(self._coordinator.run(self._call(arguments)))

    async def acall(self, *arguments: Any) -> Result:
        """As `call`, without blocking the loop. Cancelling it kills the call."""
        request = self._call(arguments, waiting.running_loop())
        return cast(Result, await waiting.response_to(self._coordinator, request, self))

    def _call_or_refusal(self, argument: Any) -> Call | Result:
        try:
            return self._call((argument,))
        except SandpoolError as error:
            return refused(Call(self._prepared, b""), error.failure)

    def map(self, arguments: Iterable[Any]) -> Generator[Result, None, None]:
        """Yields the result of a call for each argument, in order, even for one that is refused.

        The arguments are taken lazily. Closing the generator cancels the calls that have not ended.
        """
        return mapping.results(self._coordinator, map(self._call_or_refusal, arguments), True, self)

    def close(self) -> None:
        """Frees its memory, once the calls that have been started have ended. It is safe to call twice."""
        self._coordinator.release(self._prepared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = (self._prepared.entry or "no entry") if self._prepared.is_open else "closed"
        return f"<PreparedScript [{self.language}] {state}>"
