"""The names of tools: as their owner gives them, and as a script spells them."""

import keyword
import re
from collections.abc import Collection, Iterable, Sequence

from sandpool.model.errors import invalid

MAX_TOOLS, MAX_NAME_LENGTH = 4096, 128
_GIVEN = re.compile(r"[A-Za-z][A-Za-z0-9_./-]*")
_SPELT = re.compile(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", re.ASCII)
_AS_UNDERSCORES = str.maketrans("./-", "___")


def spelling(path: Sequence[object]) -> str:
    """Returns what follows `tools.` in a script, for a tool's namespaces and then its own name."""
    for part in path:
        if not (isinstance(part, str) and _GIVEN.fullmatch(part)):
            raise invalid(f"the tool name {part!r:.80} must match {_GIVEN.pattern}, so that scripts can spell it")
    if len(spelt := ".".join(str(part).translate(_AS_UNDERSCORES) for part in path)) > MAX_NAME_LENGTH:
        raise invalid(f"the tool name {spelt!r:.80} is longer than {MAX_NAME_LENGTH} characters, with its namespaces")
    return spelt


def spellings(paths: Iterable[Sequence[object]]) -> dict[str, Sequence[object]]:
    """Returns each different path by its spelling. Raises RejectedError unless a script can tell them all apart."""
    found: dict[str, Sequence[object]] = {}
    for path in paths:
        if (other := found.setdefault(spelt := spelling(path), path)) != path:
            raise invalid(f"the tools {other[-1]!r} and {path[-1]!r} would both be spelt {spelt}; rename one")
        if len(found) > MAX_TOOLS:
            raise invalid(f"a job can have at most {MAX_TOOLS} tools")
    if clash := _tool_and_namespace(found):
        raise invalid(f"{clash} is the name of both a tool and a namespace; rename one")
    return found


def _tool_and_namespace(names: Collection[str]) -> str | None:
    namespaces = (name[:at] for name in names if "." in name for at, letter in enumerate(name) if letter == ".")
    return next((namespace for namespace in namespaces if namespace in names), None)


def check_python_spellings(names: Collection[str], functions: Collection[str]) -> None:
    """Raises RejectedError for names such as `import` and `import_`, since Python spells both as the second.

    Two tools directly under `tools` may have such names, as programs rely on that. The keyword then needs `getattr`.
    """
    for name in names:
        if name.endswith("_") or "_." in name:
            parts = name.split(".")
            for depth, part in enumerate(parts):
                if part.endswith("_") and keyword.iskeyword(part[:-1]):
                    twin = ".".join([*parts[:depth], part[:-1]])
                    if len(parts) == 1 and twin in names and not (name in functions or twin in functions):
                        continue
                    if any(other == twin or other.startswith(f"{twin}.") for other in names):
                        raise invalid(f"Python would spell both {twin} and {twin}_ as tools.{twin}_; rename one")


def are_spellings(names: Sequence[str]) -> bool:
    """Whether these are valid names for one job's tools, as a script spells them."""
    is_each = all(len(name) <= MAX_NAME_LENGTH and _SPELT.fullmatch(name) for name in names)
    return len(names) <= MAX_TOOLS and is_each and not _tool_and_namespace(set(names))
