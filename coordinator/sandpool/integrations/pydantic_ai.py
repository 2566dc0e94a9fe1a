"""Code mode for pydantic-ai. It needs the `pydantic-ai` extra; docs/frameworks.md is the manual."""

import asyncio
import copy
import hashlib
import json
import uuid
from collections.abc import Callable, MutableMapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, Unpack, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import RunContext, RunUsage, ToolCallPart, ToolDefinition, ToolDenied, ToolReturn, ToolReturnPart
from pydantic_ai.exceptions import (
    AgentRunError,
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    ToolFailed,
    ToolRetryError,
    UserError,
)
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from sandpool.integrations.options import Options, checked, describe
from sandpool.integrations.outcomes import arguments_error, last_value, printed, shown_error, why_failed
from sandpool.library import Pool, Session
from sandpool.model.declared_tool import Finish, Tool
from sandpool.model.errors import RejectedError, ToolError
from sandpool.model.suspension import Approve, Suspend, approval
from sandpool.result import Result

__all__ = ["CodeModeToolset"]


class _Arguments(TypedDict):
    code: str


_ARGUMENTS = TypeAdapter(_Arguments)
_INTRODUCTION = "Runs a script in a sandbox. Its variables last for your later scripts, until you answer the user."
_NOT_WAITING = (
    "no script is waiting for this approval. Either it has been resumed already; "
    "or it waits in another process, and CodeModeToolset needs a store that both share; "
    "or approval was required of this toolset, and must be required of the wrapped tools instead"
)
_UNNAMED = (
    "this script has paused more than once, so an approval must say which pause it is for; "
    "pass the request's metadata back, as in requests.build_results(..., metadata=requests.metadata)"
)


class _Waiting(NamedTuple):
    """A suspended script, as the store holds it."""

    script: str  # See `_fingerprint`.
    is_first_pause: bool
    dump: bytes

    def encoded(self) -> bytes:
        return b"%b %d %b" % (self.script.encode(), self.is_first_pause, self.dump)

    @classmethod
    def decoded(cls, stored: bytes) -> Self:
        script, is_first_pause, dump = stored.split(b" ", 2)
        return cls(script.decode(), is_first_pause == b"1", dump)


def _suits_scripts(tool: ToolDefinition) -> bool:
    """The others are run elsewhere, or have a part in the framework's own flow, so the model calls them itself."""
    is_special = tool.tool_kind or tool.defer_loading or tool.unless_native or tool.unless_tool_kind
    return tool.kind in ("function", "unapproved") and not is_special


class _Calls:
    """One script's calls. A manager of their own gives them the validation, hooks and approvals of a model's calls.

    Attributes:
        fatal: An error that is to end the agent's run, once it has ended the script.
    """

    def __init__(self, toolset: AbstractToolset[Any], tools: dict[str, ToolsetTool[Any]], ctx: RunContext[Any]) -> None:
        self._manager = ToolManager(toolset, root_capability=ctx.root_capability, ctx=ctx, tools=tools)
        self._ctx, self._tools, self._running = ctx, tools, 0
        is_serial = self._manager.get_parallel_execution_mode() == "sequential"
        self._turn = (
            asyncio.Lock() if is_serial or any(t.tool_def.sequential for t in tools.values()) else nullcontext()
        )
        self.fatal: Exception | None = None

    def tools(self) -> dict[str, Tool]:
        return {name: self._tool(name, tool.tool_def) for name, tool in self._tools.items()}

    def _tool(self, name: str, declared: ToolDefinition) -> Tool:
        async def call(**arguments: Any) -> Any:
            async with self._turn:
                return await self._call(name, arguments)

        return Tool(
            call,
            description=declared.description or "",
            input_schema=declared.parameters_json_schema,
            output_schema=declared.return_schema,
        )

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        # The arguments go as JSON text, as a model's do. Strict validation would refuse a date's text in a dict.
        call = ToolCallPart(name, json.dumps(arguments), f"{self._ctx.tool_call_id}_{uuid.uuid4().hex[:8]}")
        approved = approval()
        self._running += 1
        try:
            # The agent checks its limit only before the model's own calls, and counts each call only as it ends.
            if limits := self._ctx.usage_limits:
                limits.check_before_tool_call(RunUsage(tool_calls=self._ctx.usage.tool_calls + self._running))
            value = await self._manager.handle_call(
                call, approved=approved is not None, metadata=approved and approved.data, wrap_validation_errors=False
            )
        except ApprovalRequired as error:
            raise Suspend(error.metadata) from None
        except CallDeferred:
            raise ToolError(f"{name} deferred its result, which a script cannot wait for") from None
        except ValidationError as error:
            raise arguments_error(error) from error
        except (ModelRetry, ToolFailed, ToolRetryError) as error:
            raise shown_error(error) from error
        except (AgentRunError, UserError) as error:
            self.fatal = error
            raise Finish from error
        finally:
            self._running -= 1
        if isinstance(value, ToolDenied):
            raise ToolError(value.message)
        return value.return_value if isinstance(value, ToolReturn) else value


class _Run:
    """What one run of an agent holds. All the copies that pydantic-ai makes of that run's toolset share it."""

    session: Session | None = None
    denied: bytes | None = None  # The dump of a session whose suspended script was not approved.


class CodeModeToolset(WrapperToolset[AgentDepsT]):
    """Offers the model one tool, which runs a script that calls the wrapped tools. Each run has its own session.

    Args:
        pool: A pool that has the language.
        toolset: The tools that scripts may call.
        language: "python", "javascript" or "typescript".
        name: The name of the one tool.
        max_retries: How many scripts in a row may fail, and be tried again, before the run does.
        store: Where a script that waits for approval is kept, as bytes. By default it is a dict in this process.
        **options: The session's `files`, `limits` and `tenant`.
    """

    def __init__(
        self,
        pool: Pool,
        toolset: AbstractToolset[AgentDepsT],
        *,
        language: str = "python",
        name: str = "run_code",
        max_retries: int = 3,
        store: MutableMapping[str, bytes] | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(toolset)
        self._pool, self._language, self._name, self._max_retries = pool, language, name, max_retries
        self._store = {} if store is None else store
        self._options, self._run = checked(options), _Run()

    # A WrapperToolset makes its copies with `dataclasses.replace`, which cannot call this class's `__init__`.
    def _around(self, wrapped: AbstractToolset[AgentDepsT]) -> Self:
        twin = copy.copy(self)
        twin.wrapped = wrapped
        return twin

    async def for_run(self, ctx: RunContext[AgentDepsT]) -> Self:
        twin = self._around(await self.wrapped.for_run(ctx))
        twin._run = _Run()
        return twin

    async def for_run_step(self, ctx: RunContext[AgentDepsT]) -> Self:
        wrapped = await self.wrapped.for_run_step(ctx)
        return self if wrapped is self.wrapped else self._around(wrapped)

    def visit_and_replace(self, visitor: Callable[[AbstractToolset[AgentDepsT]], AbstractToolset[AgentDepsT]]) -> Self:
        return self._around(self.wrapped.visit_and_replace(visitor))

    async def __aexit__(self, *args: Any) -> bool | None:
        session, self._run.session = self._run.session, None
        try:
            if session:
                await session.aclose()
        finally:
            is_handled = await super().__aexit__(*args)
        return is_handled

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        """Returns the tool that runs scripts, and those of the wrapped tools that no script can call."""
        self._collect_denied(ctx)
        wrapped = await self.wrapped.get_tools(ctx)
        inner = {name: tool for name, tool in wrapped.items() if _suits_scripts(tool.tool_def)}
        outer = {name: tool for name, tool in wrapped.items() if name not in inner}
        if self._name in outer:
            raise UserError(f"a wrapped tool is called {self._name!r} too; give CodeModeToolset another name")
        about = describe(self._pool, self._language, _Calls(self.wrapped, inner, ctx).tools(), self._options)
        definition = ToolDefinition(
            name=self._name,
            description=f"{_INTRODUCTION}\n\n{about}",
            parameters_json_schema=_ARGUMENTS.json_schema(),
            sequential=True,
        )
        own = _ScriptTool(
            toolset=self,
            tool_def=definition,
            max_retries=self._max_retries,
            args_validator=cast(SchemaValidator, _ARGUMENTS.validator),
            inner=inner,
        )
        return {self._name: own, **outer}

    def _collect_denied(self, ctx: RunContext[AgentDepsT]) -> None:
        """A toolset is not told of a denial. It shows as an answer to a call whose script is still in the store."""
        for part in ctx.messages[-1].parts if ctx.messages else ():
            if isinstance(part, ToolReturnPart) and (stored := self._store.pop(_key(ctx, part.tool_call_id), None)):
                self._run.denied = _Waiting.decoded(stored).dump

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        """Runs a script, or goes on with one that has been approved."""
        if not isinstance(tool, _ScriptTool):
            return await super().call_tool(name, tool_args, ctx, tool)
        calls = _Calls(self.wrapped, tool.inner, ctx)
        if ctx.tool_call_approved:
            result = await self._resume(tool_args["code"], calls, ctx)
        else:
            result = await self._start(tool_args["code"], calls)
        if calls.fatal:
            raise calls.fatal
        if result.status == "suspended":
            assert self._run.session is not None
            script = _fingerprint(ctx, tool_args["code"])
            waiting = _Waiting(script, not ctx.tool_call_approved, await self._run.session.adump())
            self._store[_key(ctx, ctx.tool_call_id)] = waiting.encoded()
            raise ApprovalRequired({"pending": _pending(self._run.session)})
        output = printed(result)
        if result.status != "success":
            raise ModelRetry(why_failed(result) + (f"\nOutput before that:\n{output}" if output else ""))
        value = last_value(result)
        return value if not output else output if value is None else {"output": output, "value": value}

    async def _start(self, code: str, calls: _Calls) -> Result:
        run = self._run
        if run.denied:
            run.session, run.denied = await self._pool.arestore(run.denied, tools=calls.tools(), **self._options), None
            # This ends the script where it stands, whatever it catches, and keeps its variables.
            await run.session.aresume({call.id: Finish() for call in run.session.pending})
        elif run.session is None:
            run.session = await self._pool.asession(self._language, **self._options)
        if run.session.pending:
            raise ToolFailed("This script was not run, since an earlier one is waiting for approval.")
        try:
            return await run.session.arun(code, tools=calls.tools())
        except RejectedError as error:
            raise ModelRetry(str(error)) from error

    async def _resume(self, code: str, calls: _Calls, ctx: RunContext[AgentDepsT]) -> Result:
        if (asked := _calls_with_this_id(ctx)) and asked[-1].args_as_dict().get("code") != code:
            raise UserError("a script that has begun cannot be changed with override_args; approve it or deny it")
        key, given = _key(ctx, ctx.tool_call_id), ctx.tool_call_metadata
        stored = self._store.get(key)
        if stored is None or (waiting := _Waiting.decoded(stored)).script != _fingerprint(ctx, code):
            raise UserError(_NOT_WAITING)
        # Each pause of one script has the same id and history, so only metadata tells a late approval from a new one.
        named = given.get("pending") if isinstance(given, dict) else None
        if named is None and not waiting.is_first_pause:
            raise UserError(_UNNAMED)
        session = self._run.session = await self._pool.arestore(waiting.dump, tools=calls.tools(), **self._options)
        if named is not None and named != _pending(session):
            raise UserError("this approval is for other calls than those that the script is waiting for now")
        # Another run may have taken it meanwhile. If that one has paused again, its script must stay in the store.
        if self._store.get(key) != stored or self._store.pop(key, None) != stored:
            raise UserError(_NOT_WAITING)
        return await session.aresume({call.id: Approve(given) for call in session.pending})


@dataclass(kw_only=True)
class _ScriptTool(ToolsetTool[AgentDepsT]):
    inner: dict[str, ToolsetTool[AgentDepsT]]  # The tools that the model was told its script could call.


def _key(ctx: RunContext[Any], call_id: str | None) -> str:
    return f"{ctx.conversation_id}/{call_id}"


def _calls_with_this_id(ctx: RunContext[Any]) -> list[ToolCallPart]:
    parts = (part for message in ctx.messages for part in message.parts if isinstance(part, ToolCallPart))
    return [part for part in parts if part.tool_call_id == ctx.tool_call_id]


def _fingerprint(ctx: RunContext[Any], code: str) -> str:
    """Tells apart the scripts of one conversation that have the same id, as some models give to every call."""
    return hashlib.sha256(json.dumps([len(_calls_with_this_id(ctx)), code]).encode()).hexdigest()


def _pending(session: Session) -> list[dict[str, Any]]:
    """JavaScript passes a tool's arguments as one object, and Python as keywords."""
    return [
        {
            "id": call.id,
            "name": call.name,
            "args": (call.args and call.args[0]) or call.kwargs,
            "metadata": call.payload,
        }
        for call in session.pending
    ]
