"""A Python session whose tools have bare names, which is what both smolagents and DSPy call an interpreter."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from sandpool.integrations.options import Options, checked
from sandpool.integrations.outcomes import shown_error
from sandpool.library import Pool, Session
from sandpool.model.declared_tool import Finish
from sandpool.model.errors import RejectedError, invalid
from sandpool.result import Result

Function = Callable[..., Any]


class Answered(Finish):
    """Ends a cell because it has given its answer, which the adapter keeps. A plain `Finish` is only an error here."""


def _with_errors_shown(function: Function) -> Function:
    """Both frameworks show the model the message of any exception in a tool, and tools are written to rely on that."""

    async def finish(pending: Awaitable[Any]) -> Any:
        try:
            return await pending
        except Exception as error:
            raise shown_error(error) from error

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            value = function(*args, **kwargs)
        except Answered:
            raise
        except Exception as error:
            raise shown_error(error) from error
        return finish(value) if inspect.isawaitable(value) else value

    return call


class Repl:
    """Its session opens at first use.

    Attributes:
        functions: What each cell from now on may call.
    """

    def __init__(self, pool: Pool, options: Options) -> None:
        self._pool, self._options = pool, checked(options)
        self._session: Session | None = None
        self.functions: Mapping[str, Function] = {}

    def _run(self, code: str, variables: Mapping[str, Any] | None = None) -> Result:
        if self._session is None:
            # The framework tells its model only of its own tools, so the pool's are left out.
            self._session = self._pool.session("python", tools={}, **self._options)
        functions = {name: _with_errors_shown(function) for name, function in self.functions.items()}
        return self._session.run(code, variables=variables, functions=functions)

    def set_up(self, code: str = "pass") -> None:
        """Runs a cell of the adapter's own. Raises SandpoolError, such as for a tool that no script could name."""
        self._run(code).check()

    def send(self, name: str, value: Any) -> None:
        """Makes a JSON value a global. Raises SandpoolError, with the name."""
        try:
            self._run("pass", {name: value}).check()
        except RejectedError as error:
            raise invalid(f"the variable {name!r:.80} cannot be sent: {error}", error.failure.reason) from None

    def run(self, code: str) -> Result:
        """Runs the model's code. Code that is refused, say for its size, has a result too, for the model to read."""
        try:
            return self._run(code)
        except RejectedError as error:
            if error.result is None:
                raise
            return error.result

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None
