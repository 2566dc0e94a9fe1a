"""An interpreter for DSPy's `RLM`. It needs the `dspy` extra; docs/frameworks.md is the manual."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, Unpack

import pydantic_core
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput

from sandpool.integrations.options import Options, checked, describe
from sandpool.integrations.outcomes import last_value, printed, why_failed
from sandpool.integrations.repl import Answered, Function, Repl
from sandpool.library import Pool
from sandpool.model.errors import SandpoolError

__all__ = ["SandpoolInterpreter"]

# The session keeps each variable's text here, where clearing its globals cannot lose it.
_KEPT = "__import__('sys').__dict__.setdefault('_dspy_variables', {})"


class SandpoolInterpreter:
    """A DSPy `CodeInterpreter`, which runs code as the cells of one Python session.

    Args:
        pool: A pool that has Python.
        tools: Functions that code may call by their bare names.
        output_fields: The arguments of `SUBMIT`, each as a dict with a `name`. By default it has one, `output`.
        **options: The session's `files`, `limits` and `tenant`.

    Both `tools` and `output_fields` are attributes too, which may be changed at any time.
    """

    def __init__(
        self,
        pool: Pool,
        *,
        tools: dict[str, Function] | None = None,
        output_fields: list[dict[str, Any]] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.tools, self.output_fields = dict(tools or {}), output_fields
        self._repl, self._is_shut_down = Repl(pool, options), False
        self._sent: dict[str, str] = {}
        self._submitted: dict[str, Any] = {}

    @classmethod
    def factory(cls, pool: Pool, **options: Unpack[Options]) -> Callable[[], "SandpoolInterpreter"]:
        """Returns an `interpreter_factory`, which also tells the model what its code may use."""
        checked(options)

        # DSPy's optimizers make deep copies of a module. Those share a plain function, and so do not copy the pool.
        def make() -> SandpoolInterpreter:
            return cls(pool, **options)

        vars(make)["execution_instructions"] = (
            f"All your code runs in one session.\n{describe(pool, 'python', {}, options)}"
        )
        return make

    def provide_dspy(self) -> NoReturn:
        """Always raises. `RLM` then goes on without sub-agents, and leaves them out of its prompt."""
        raise CodeExecutionError("DSPy cannot be imported in sandpool's Python, since it needs native code")

    @contextmanager
    def _owners_errors(self) -> Iterator[None]:
        """Turns what no code of the model's can mend into the error that ends DSPy's run."""
        if self._is_shut_down:
            raise CodeInterpreterError("this interpreter has been shut down; make a new one")
        try:
            yield
        except SandpoolError as error:
            raise CodeInterpreterError(str(error)) from error

    def start(self) -> None:
        """Opens the session, unless it is open already."""
        with self._owners_errors():
            self._repl.set_up()

    def _submit(self, *args: Any, **kwargs: Any) -> NoReturn:
        names = [field["name"] for field in self.output_fields or [{"name": "output"}]]
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            raise TypeError(f"give each output once, as in SUBMIT({', '.join(names)})")
        self._submitted = dict(zip(names, args, strict=False)) | kwargs
        raise Answered

    def _bind(self, variables: dict[str, Any]) -> None:
        """Sets the variables afresh, but sends only those that have changed.

        RLM gives all of its inputs with each step, and a session records all that it is sent.
        """
        lines = ["pass"]
        for name, value in variables.items():
            try:
                text = value if isinstance(value, str) else pydantic_core.to_json(value).decode()
            except pydantic_core.PydanticSerializationError as error:
                raise CodeInterpreterError(f"the variable {name!r:.80} has no JSON form: {error}") from None
            kept = f"{_KEPT}[{name!r}]"
            if self._sent.get(name) != text:
                self._repl.send(name, text)  # This refuses a name that is not an identifier, so code can hold it.
                self._repl.set_up(f"{kept} = {name}")
                self._sent[name] = text
            lines.append(f"{name} = {kept}" if isinstance(value, str) else f"{name} = __import__('json').loads({kept})")
        self._repl.set_up("\n".join(lines))

    def execute(self, code: str, variables: dict[str, Any] | None = None) -> FinalOutput | str | None:
        """Runs one cell, and returns what it submitted, or else its output and its last value as text.

        Raises:
            SyntaxError: The code does not compile.
            CodeExecutionError: It raised, or passed a limit. The interpreter can still be used.
            CodeInterpreterError: A variable, a tool's name or the pool is at fault.
        """
        with self._owners_errors():
            self._repl.functions = {**self.tools, "SUBMIT": self._submit}
            self._bind(variables or {})
            result = self._repl.run(code)
        if result.finished and result.status == "success":
            return FinalOutput(self._submitted)
        output = printed(result)
        if result.failure and result.status != "success":
            if result.failure.reason == "syntax_error":
                raise SyntaxError(result.failure.message)
            # The error comes first, since RLM cuts a long text.
            raise CodeExecutionError(why_failed(result) + (f"\nOutput before that:\n{output}" if output else ""))
        value = last_value(result)
        return output + ("" if value is None else str(value)) or None

    def shutdown(self) -> None:
        """Frees the session, for good. It is safe to call twice."""
        self._is_shut_down = True
        self._sent.clear()
        self._repl.close()
