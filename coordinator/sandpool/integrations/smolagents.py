"""An executor for smolagents' `CodeAgent`. It needs the `smolagents` extra; docs/frameworks.md is the manual."""

from typing import Any, NoReturn, Unpack

from smolagents import Tool
from smolagents.local_python_executor import DEFAULT_MAX_LEN_OUTPUT, CodeOutput, InterpreterError, PythonExecutor
from smolagents.utils import truncate_content

from sandpool.integrations.options import Options
from sandpool.integrations.outcomes import last_value, printed, why_failed
from sandpool.integrations.repl import Answered, Repl
from sandpool.library import Pool

__all__ = ["SandpoolExecutor"]


class SandpoolExecutor(PythonExecutor):
    """Runs an agent's steps as the cells of one Python session. Give each agent its own.

    Args:
        pool: A pool that has Python.
        max_print_outputs_length: The most characters of a step's output that the model is shown.
        **options: The session's `files`, `limits` and `tenant`.
    """

    def __init__(
        self, pool: Pool, *, max_print_outputs_length: int = DEFAULT_MAX_LEN_OUTPUT, **options: Unpack[Options]
    ) -> None:
        self._repl, self._max_length = Repl(pool, options), max_print_outputs_length
        self._answer: Any = None
        self.state = {"_print_outputs": ""}  # This is where the agent looks for the output of a step that failed.

    def send_tools(self, tools: dict[str, Tool]) -> None:
        """Replaces the tools and managed agents that steps may call."""

        def final_answer(*args: Any, **kwargs: Any) -> NoReturn:
            # The answer stays in this process, since the agent's own tool may make an object that has no JSON form.
            self._answer = tools["final_answer"](*args, **kwargs)
            raise Answered

        self._repl.functions = {name: final_answer if name == "final_answer" else tool for name, tool in tools.items()}
        self._repl.set_up()

    def send_variables(self, variables: dict[str, Any]) -> None:
        """Makes each a global. Raises RejectedError for one that has no JSON form."""
        for name, value in variables.items():
            self._repl.send(name, value)

    def __call__(self, code_action: str) -> CodeOutput:
        """Runs one step. Raises InterpreterError, for the model to read, if it fails."""
        self.state["_print_outputs"] = ""
        if "final_answer(" in code_action:
            # An earlier step may have taken this name for a variable. Once that is gone, the next cell has the tool.
            self._repl.run("del final_answer")
        result = self._repl.run(code_action)
        logs = self.state["_print_outputs"] = truncate_content(printed(result), self._max_length)
        if result.status != "success":
            raise InterpreterError(why_failed(result))
        output = self._answer if result.finished else last_value(result)
        return CodeOutput(output=output, logs=logs, is_final_answer=result.finished)

    def cleanup(self) -> None:
        """Frees the session. The agent's own `cleanup` calls this, and so does the end of its `with` block."""
        self._repl.close()
