"""The tools as a model sees them: what each is for, and what it takes.

Some clients cut a tool's description at 2048 characters, so the languages' guides describe the `code` argument instead.
The schemas use no unions or references, which not every model's API accepts.
"""

import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

from sandpool.mcp.lookup import index
from sandpool.mcp.sessions import MAX_NAME_LENGTH, MAX_SESSIONS
from sandpool.model.languages import engine_named
from sandpool.model.limits import LIMITS, OFF, wire_name
from sandpool.model.row_budget import DEFAULT_ROW_BYTES, MAX_ROW_BYTES
from sandpool.service.coordinator import Coordinator
from sandpool.tools.describe import describe_language, describe_limits
from sandpool.upstream.servers import Offer
from sandpool.vault.retrieve import STREAMS
from sandpool.wire.messages import MAX_QUERIES, MAX_STEPS
from sandpool_workers.engines import ENGINES

Schema = dict[str, Any]
Offers = Mapping[str, Offer]

INSTRUCTIONS = """\
Use derive to count, filter, join or reshape logs, JSON and other files with a short script, instead of reading it all \
yourself: only the script's output comes back. Outputs are stored, so search and retrieve can find what was left out."""

UPSTREAM_INSTRUCTIONS = """
Scripts can also call other MCP servers' tools: look them up with describe, then do the whole task in one script."""

_ROWS = f"""\
The answer is at most {DEFAULT_ROW_BYTES} bytes of rows, so compute the answer in the script and output little. Rows:
derive|STATUS|lang=...|raw=ID  comes first; ID names the stored output
f|REASON|MESSAGE  why it failed
p|STREAM:A-B  the ">|" rows below are lines A to B of stdout, stderr or value (the result, shown if stdout is empty)
file|BYTES|ID|NAME  a file that it wrote, then its lines if it is short; ID works as an outputId, unless it is -
omit|STREAM|...  lines were left out, or cut short with …
rec|vault|ID|STREAM|A-B  retrieve takes these as outputId, stream and lines; or search it, or use it as a source"""

_RETRIEVE = f"""\
Read lines of a stored output. The ID is in a raw= field or a rec row. The answer's first row gives the total as \
lines=N; "p|STREAM:A-B" numbers the ">|" rows below it. At most {DEFAULT_ROW_BYTES} bytes come back: after an omit \
row, ask again from the next line. Control characters appear as escapes. A line too long to fit ends in …; slice it \
with derive, giving the outputId as a source."""

_SEARCH = """\
Find lines of stored outputs that hold one literal phrase, in any case: no regular expressions or operators. It does \
not search files; use derive for those. Under each "in|ID" row, "h|STREAM:LINE|TEXT" is a hit, and retrieve gives the \
lines around it. "more" in the first row means that there are further hits."""

_BATCH = """\
Run several derive, retrieve and search steps at once, in one call. A step takes the arguments of the tool that its \
op names, and cannot use a session or another step's output. One that fails does not stop the others, but marks the \
answer as an error. The steps share one answer of rows, each under its label; a "q" row starts the hits of a \
query."""

_SESSIONS = """\
To load data once and ask many questions, give each call the same session name: variables, functions, imports and \
files then last. A script that raises keeps what it did before that. One that times out or passes a limit is undone, \
which "rolled_back" in the first row tells you; "new" there means that the session has just begun. A value with no \
JSON form is shown under p|repr."""

_SESSION = f"""\
a name of your choice, to go on from the last script that was run under it. Leave it out for a script that stands \
alone. Give sources and args again to each script that reads them. At most {MAX_SESSIONS} sessions are open, until \
release or until this server exits. Each has one language."""

_RELEASE = "End a session of derive, once its scripts have ended, and free its memory. Its stored outputs stay."

_STATUS = "Show which languages can run and why any cannot, the limits, and how busy the pool is."

_ALIAS = """\
the script's name for it: a letter, then letters, digits, _ or -. If none, "input"; but of several without one, \
logs/app.log is "app\""""

_DESCRIBE = """\
Look up the tools that a script of derive can call, and get their declarations: what each does, takes and returns. \
Do this before you first call one."""

_QUERY = """\
names of tools, such as "git.git_log time.convert_time"; a server's name; a pattern, such as "git.*diff*"; or words \
for what a tool does. Leave it out to list the names."""

_CALLING = """\
Other servers' tools: `await tools.SERVER.TOOL(...)`, with one object in JavaScript and keywords in Python. Get their \
parameters from describe. A call gives the tool's structured result if it has one, or else its text, which you must \
parse if it is JSON; a reply with images or resources is a list of content blocks. A failed call raises a ToolError. \
What a tool has done is not undone if the script fails. A script may make {0.max_tool_calls} calls, of \
{0.max_tool_bytes} bytes each way, and wait {0.tool_timeout_ms} ms for them."""


class Entry(NamedTuple):
    description: str
    schema: Schema
    read_only: bool
    may_destroy: bool = False
    is_open_world: bool = False


def _field(kind: str, description: str, **more: Any) -> Schema:
    return {"type": kind, "description": description, **more}


def _object(properties: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


_OUTPUT_ID = _field("string", "a stored output's ID, which starts with ffout_")
_STREAM = _field("string", "of a stored output; by default its value if it has one, else stdout", enum=list(STREAMS))
_ABOUT_BUDGET = f"the most bytes in this answer, in place of {DEFAULT_ROW_BYTES}"
_BUDGET = {"maxRowBytes": _field("integer", _ABOUT_BUDGET, minimum=1, maximum=MAX_ROW_BYTES)}
_RETRIEVE_FIELDS = {
    "outputId": _OUTPUT_ID,
    "stream": _STREAM,
    "lines": _field("string", 'such as "10-20", "10" or "10-", counting from 1; all by default'),
}
_SEARCH_FIELDS = {
    "query": _field("string", "the phrase"),
    "outputId": _field("string", "search this output only; all by default"),
    "limit": _field("integer", "the most hits; 20 by default", minimum=1),
}


def _sources(coordinator: Coordinator) -> Schema:
    fields = {
        "alias": _field("string", _ALIAS),
        "text": _field("string", "the text itself"),
        "outputId": _OUTPUT_ID,
        "stream": _STREAM,
    }
    about = 'Each has text or an outputId, as in [{"alias": "data", "text": "..."}]. This server reads no files.'
    if root := coordinator.settings.root:
        folder = str(root.resolve()).encode(errors="replace").decode()
        fields["path"] = _field("string", f"a text file under {folder}; a relative path starts there")
        about = 'Each has one of path, text and outputId, as in [{"alias": "log", "path": "logs/app.log"}].'
    return _field("array", f"Texts that the script reads by alias. {about}", items=_object(fields))


def _files(coordinator: Coordinator) -> Schema:
    fields = {
        "name": _field("string", 'the relative name by which the script opens it, such as "in/data.csv"'),
        "text": _field("string", "its content"),
        "base64": _field("string", "its content, if that is binary"),
        "outputId": _OUTPUT_ID,
    }
    about = "Each has a name, and one of text, base64 and outputId."
    if coordinator.settings.root:
        fields["path"] = _field("string", "as for a source, but the file may be binary, and larger than memory")
        about = (
            "Each has a name, and one of path, text, base64 and outputId. A source with a path is there too, by its "
            "base name."
        )
    return _field("array", f"The files in the script's working folder. {about}", items=_object(fields))


def _languages(coordinator: Coordinator) -> list[str]:
    """The enabled languages, each followed by its dialects."""
    engines = [ENGINES[language] for language in coordinator.languages]
    return [name for engine in engines for name in (engine.language, *(dialect.name for dialect in engine.dialects))]


def _guides(coordinator: Coordinator) -> list[str]:
    packages, engine = coordinator.packages, coordinator.settings.engine
    return [f"{name}: {describe_language(engine(name), packages.get(name, ()))}" for name in coordinator.languages]


def _derive_fields(coordinator: Coordinator, offers: Offers | None) -> Schema:
    languages, ceiling = _languages(coordinator), coordinator.allowance.ceiling
    names = [name for name, limit in LIMITS.items() if not limit.for_tools and getattr(ceiling, name) != OFF]
    limits = {wire_name(name): {"type": "integer", "maximum": getattr(ceiling, name)} for name in names}
    tools = [] if offers is None else [f"{_CALLING.format(coordinator.allowance.defaults)}\n{index(offers)}"]
    fields = {
        "language": _field("string", "the language of the code", **({"enum": languages} if languages else {})),
        "code": _field("string", "\n\n".join(["The script.", *_guides(coordinator), *tools])),
        "sources": _sources(coordinator),
        "files": _files(coordinator),
        "args": _field("object", "JSON values for the script, by name"),
        "limits": _field("object", "other limits for this script; rarely needed", properties=limits),
        "persist": _field("boolean", "false keeps the output from being stored"),
    }
    if "jq" in languages:
        about = 'for jq only, such as ["-r", "--slurpfile", "users", "users.json"]'
        fields["flags"] = _field("array", about, items={"type": "string"})
    return fields


def _session_fields(coordinator: Coordinator) -> Schema:
    """There are none if no enabled language has sessions."""
    without = [language for language in coordinator.languages if not ENGINES[language].has_sessions]
    if len(without) == len(coordinator.languages):
        return {}
    about = _SESSION + "".join(f" {language} has no sessions." for language in without)
    return {
        "session": _field("string", about, maxLength=MAX_NAME_LENGTH),
        "fresh": _field("boolean", "true drops all that the session holds, and starts it again with this script"),
    }


def _derive_description(coordinator: Coordinator, offers: Offers | None) -> str:
    if not coordinator.languages:
        return "Runs no scripts now, as no language is enabled. The user can start this server with --enable all."
    sessions = f"{_SESSIONS}\n\n" if _session_fields(coordinator) else ""
    if offers is not None:
        servers = textwrap.shorten(
            ", ".join(name for name, offer in offers.items() if offer.tools), 120, placeholder=" …"
        )
        return (
            f"Run a script ({', '.join(_languages(coordinator))}) in a sandbox, and get back only its output. It can "
            f"call the tools of other MCP servers ({servers or 'none now'}), with all their effects; describe looks "
            "them up. Otherwise it has no network, and sees only the sources and files that you give it. "
            f"{describe_limits(coordinator.allowance.defaults)}\n\n{sessions}{_ROWS}"
        )
    return (
        f"Run a script ({', '.join(_languages(coordinator))}) in a sandbox, and get back only its output. It has no "
        "network, and sees only the sources and files that you give it; read them as the description of code says. "
        f"What it writes changes none of the user's files. {describe_limits(coordinator.allowance.defaults)}\n\n"
        f"{sessions}{_ROWS}"
    )


def _batch_fields(derive_fields: Schema) -> Schema:
    step = {
        "op": _field("string", "derive by default", enum=["derive", "retrieve", "search"]),
        "label": _field("string", "a short name for the step"),
        **derive_fields,
        "code": _field("string", "a script, written as for derive"),
        "files": derive_fields["files"] | {"description": "as for derive"},
        **_SEARCH_FIELDS,
        **_RETRIEVE_FIELDS,
    }
    about_queries = "literal phrases to find in the whole output of the steps, shown or not"
    return {
        "steps": {"type": "array", "items": _object(step), "minItems": 1, "maxItems": MAX_STEPS},
        "queries": _field("array", about_queries, items={"type": "string"}, maxItems=MAX_QUERIES),
    }


def tool_languages(coordinator: Coordinator) -> list[str]:
    """The enabled languages and dialects whose scripts can call tools."""
    return [name for name in _languages(coordinator) if engine_named(name).tool_guide]


def catalog(coordinator: Coordinator, offers: Offers | None = None) -> dict[str, Entry]:
    """Returns the MCP tools by name. Each but `describe` is named after its op. `offers` are the upstream servers'."""
    derive_fields, session_fields = _derive_fields(coordinator, offers), _session_fields(coordinator)
    offered = (offers or {}).values()
    effects = any(offer.may_destroy for offer in offered), any(offer.is_open_world for offer in offered)
    derive_schema = _object(derive_fields | session_fields | _BUDGET, "language", "code")
    tools = {
        "derive": Entry(_derive_description(coordinator, offers), derive_schema, False, *effects),
        "retrieve": Entry(_RETRIEVE, _object(_RETRIEVE_FIELDS | _BUDGET, "outputId"), True),
        "search": Entry(_SEARCH, _object(_SEARCH_FIELDS | _BUDGET, "query"), True),
        "batch": Entry(_BATCH, _object(_batch_fields(derive_fields) | _BUDGET, "steps"), False, *effects),
        "status": Entry(_STATUS, _object({}), True),
    }
    if session_fields:
        tools["release"] = Entry(_RELEASE, _object({"session": _field("string", "its name")}, "session"), False)
    if offers is not None:
        languages = tool_languages(coordinator)
        language = _field("string", f"the script's language; {languages[0]} by default", enum=languages)
        tools["describe"] = Entry(_DESCRIBE, _object({"query": _field("string", _QUERY), "language": language}), True)
    return tools
