"""A LangChain tool that runs a script. It needs the `langchain` extra; docs/frameworks.md is the manual."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.tools import tool as as_langchain_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ValidationError

from sandpool.integrations.options import Options, checked, describe
from sandpool.integrations.outcomes import arguments_error
from sandpool.library import Pool
from sandpool.model.declared_tool import Tool
from sandpool.model.errors import RejectedError, ToolError, invalid
from sandpool.model.job import Job, Tools
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.result import Result

__all__ = ["code_tool"]


def _for_scripts(tool: BaseTool) -> Tool:
    """A script may pass only the arguments that a model would be offered, and so none that is to be injected."""
    schema = convert_to_openai_tool(tool)["function"].get("parameters", {})
    offered = schema.get("properties", {})
    takes_any = schema.get("additionalProperties", False) is not False and isinstance(tool.args_schema, dict)
    on_error = tool.handle_tool_error
    if on_error or tool.handle_validation_error:
        # Such a tool returns its error as text, which a script would take for its value.
        tool = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})

    async def call(**arguments: Any) -> Any:
        if not takes_any and (unknown := arguments.keys() - offered.keys()):
            raise ToolError(
                f"{tool.name} has no argument {min(unknown)!r:.80}; it takes {', '.join(offered) or 'none'}"
            )
        config = ensure_config()
        try:
            value = await tool.arun(arguments, callbacks=config.get("callbacks"), config=config)
        except ValidationError as error:
            raise arguments_error(error) from error
        except ToolException as error:
            told = on_error(error) if callable(on_error) else on_error if isinstance(on_error, str) else error
            raise ToolError(str(told)) from error
        if isinstance(value, ToolOutputMixin):
            raise ToolError(
                f"{tool.name} ran, but only an agent can act on the {type(value).__name__} that it returned"
            )
        return value

    return Tool(call, description=tool.description, input_schema=schema)


def _by_name(tools: Sequence[BaseTool | Callable[..., Any]]) -> dict[str, Tool]:
    found: dict[str, Tool] = {}
    for given in tools:
        tool = given if isinstance(given, BaseTool) else as_langchain_tool(given)
        if tool.name in found:
            raise invalid(f"two tools are called {tool.name!r:.80}; rename one")
        found[tool.name] = _for_scripts(tool)
    return found


def code_tool(
    pool: Pool,
    *,
    tools: Sequence[BaseTool | Callable[..., Any]] | Tools | None = None,
    language: str = "python",
    name: str = "run_code",
    max_row_bytes: int = DEFAULT_ROW_BYTES,
    **options: Unpack[Options],
) -> BaseTool:
    """Returns a tool that runs a script as a job, and answers with its rows.

    Args:
        pool: A pool that has the language.
        tools: What scripts may call: a list of LangChain's tools, or a dict of sandpool's. By default, the pool's.
        language: The language that the model is to write.
        name: The tool's name.
        max_row_bytes: The budget for the rows, as in `Result.rows`.
        **options: Each job's `files`, `limits` and `tenant`.
    """
    checked(options)
    scripts_tools = tools if tools is None or isinstance(tools, Mapping) else _by_name(tools)

    def job(code: str) -> Job:
        return Job(language, code, tools=scripts_tools, **options)

    def answer(result: Result) -> str:
        if result.status != "success":
            raise ToolException(result.rows(max_row_bytes))
        return result.rows(max_row_bytes)

    def run(code: str) -> str:
        try:
            return answer(pool.run(job(code)))
        except RejectedError as error:
            raise ToolException(str(error)) from error

    async def arun(code: str) -> str:
        try:
            return answer(await pool.arun(job(code)))
        except RejectedError as error:
            raise ToolException(str(error)) from error

    description = (
        f"Runs a script in a sandbox, with no session. You see at most {max_row_bytes} bytes of its result, so have it "
        f"return only what you need.\n\n{describe(pool, language, scripts_tools, options)}"
    )
    return StructuredTool.from_function(run, arun, name=name, description=description, handle_tool_error=True)
