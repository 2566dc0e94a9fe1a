"""How a model learns of the upstream tools: a short index that it always has, and `describe` for their declarations."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from sandpool.model.declared_tool import Tool
from sandpool.model.errors import invalid
from sandpool.model.languages import engine_named
from sandpool.rows.escaping import clip, size
from sandpool.tools.declarations import declarations
from sandpool.tools.toolset import Toolset
from sandpool.upstream.servers import Offer

MAX_INDEX_BYTES, MAX_ANSWER_BYTES = 1200, 8192
_MAX_QUERY_LENGTH, _MAX_DECLARATION_BYTES, _MAX_NAMES_BYTES = 2000, 32_768, 2048


def _joined(parts: list[str], max_bytes: int, separator: str = ", ") -> str:
    """Joins as many as fit, and counts the rest."""
    used = 0
    for count, part in enumerate(parts):
        if (used := used + size(part + separator)) > max_bytes:
            return separator.join([*parts[:count], f"and {len(parts) - count} more"])
    return separator.join(parts)


def index(offers: Mapping[str, Offer], max_bytes: int = MAX_INDEX_BYTES) -> str:
    """Lists each server's tools by name. To fit, the servers with the most tools have only their number."""
    offers = {name: offer for name, offer in offers.items() if offer.tools}
    lines = {
        name: f"tools.{name}: "
        + (f"unavailable: {clip(offer.problem, 120)}" if offer.problem else ", ".join(offer.tools))
        for name, offer in offers.items()
    }
    for name in sorted(lines, key=lambda name: -len(lines[name])):
        if sum(size(line) + 1 for line in lines.values()) > max_bytes:
            lines[name] = f"tools.{name}: " + (
                "unavailable" if offers[name].problem else f"{len(offers[name].tools)} tools"
            )
    return _joined(list(lines.values()), max_bytes, "\n") or "There are no tools."


def _matching(query: str, tools: Mapping[str, Tool]) -> list[str]:
    """Returns the tools that the query names, and then those that have its other words, best first."""
    named: dict[str, None] = {}
    words = []
    for term in re.split(r"[\s,]+", query.strip().lower().replace("-", "_")):
        pattern = term.removeprefix("tools.").removesuffix("()")
        forms = (pattern, f"{pattern}.*", f"*.{pattern}")
        found = [name for name in tools if any(fnmatchcase(name.lower(), form) for form in forms)]
        if found and (term == query.strip().lower() or re.search(r"[._*?]", term)):
            named |= dict.fromkeys(found)
        else:
            words += re.findall(r"[^\W_]+", pattern)
    scores = {}
    for name, tool in tools.items():
        in_name, about = name.lower(), (tool.description or "").lower()
        scores[name] = sum(3 * (word in in_name) + (word in about) for word in words)
    best = max(scores.values(), default=0)
    similar = [name for name in sorted(scores, key=lambda name: -scores[name]) if scores[name] * 3 > best * 2]
    return list(named | dict.fromkeys(similar))


def _fitting(language: str, names: list[str], tools: Toolset) -> Iterator[str]:
    """Yields the first name, and as many more as have room for their declarations."""
    used = 0
    for place, name in enumerate(names):
        if (used := used + size(declarations(language, tools, [name]))) > MAX_ANSWER_BYTES and place:
            return
        yield name


def checked_query(query: Any) -> str:
    """Some models give a list of names."""
    query = " ".join(query) if isinstance(query, list) and all(isinstance(one, str) for one in query) else query
    if not isinstance(query, str | None) or len(query or "") > _MAX_QUERY_LENGTH:
        raise invalid(f"query must be a text of at most {_MAX_QUERY_LENGTH} characters: names of tools, or words")
    return query or ""


def look_up(query: str, language: Any, offers: Mapping[str, Offer], tools: Toolset) -> str:
    """Answers a call of `describe`. Raises a SandpoolError."""
    if not (engine := engine_named(language)).tool_guide:
        raise invalid(f"{engine.language} scripts have no tools")
    if not query.strip():
        return index(offers, MAX_ANSWER_BYTES)
    by_name = {f"{server}.{name}": tool for server, offer in offers.items() for name, tool in offer.tools.items()}
    if not (names := _matching(query, by_name)):
        return f"No tool matches. There are:\n{index(offers, MAX_ANSWER_BYTES)}"
    shown = list(_fitting(engine.language, names, tools))
    text = clip(declarations(engine.language, tools, shown), _MAX_DECLARATION_BYTES)
    if rest := names[len(shown) :]:
        text += f"\n\nThese match too; ask for them by name: {_joined(rest, _MAX_NAMES_BYTES)}"
    return text
