"""What scripts call servers and their tools, and which of them the owner allows."""

import keyword
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from sandpool.model.errors import invalid

MAX_SERVER_LENGTH, MAX_TOOL_LENGTH = 40, 87  # With the dot between them, these make the longest name of a tool.


def spelt(names: Iterable[str], max_length: int) -> dict[str, str]:
    """Returns a different identifier for each name. MCP allows any name, and the owner cannot change a tool's."""
    names = sorted(names)
    found = {name: name for name in names if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and len(name) <= max_length}
    # Python spells `import` as `import_`, so no other name may be spelt that way.
    reserved = {f"{name}_" for name in found if keyword.iskeyword(name)}
    found = {name: name for name in found if name not in reserved}
    taken = set(found) | reserved
    for name in names:
        if name not in found:
            stem = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")
            stem = stem if stem[:1].isalpha() else f"mcp_{stem}"
            spelling, number = stem[:max_length], 1
            while spelling in taken or (keyword.iskeyword(spelling) and f"{spelling}_" in taken):
                suffix = f"_{(number := number + 1)}"
                spelling = stem[: max_length - len(suffix)] + suffix
            found[name] = spelling
            taken |= {spelling, f"{spelling}_" if keyword.iskeyword(spelling) else spelling}
    return found


class Allowed:
    """The owner's shell patterns for SERVER.TOOL. A name may be written as it was given, or as scripts spell it."""

    def __init__(self, patterns: str | Sequence[str]) -> None:
        patterns = [patterns] if isinstance(patterns, str) else patterns
        if not (isinstance(patterns, list | tuple) and patterns and all(isinstance(one, str) for one in patterns)):
            raise invalid('allow must be a list of patterns for SERVER.TOOL, such as ["git.*"], or ["*"] for all')
        self.patterns = tuple(patterns)

    def check(self, servers: dict[str, str]) -> None:
        """Raises RejectedError for a pattern that no server's tool could match, which is most likely a slip."""
        for pattern in self.patterns:
            if pattern != "*" and not any(self._may_match(pattern, name) for pair in servers.items() for name in pair):
                known = ", ".join(map(repr, servers)) or "none"
                rule = "a pattern is SERVER.TOOL, such as 'git.*' or '*', in quotes for a shell"
                raise invalid(
                    f"allow has {pattern!r:.100}, which fits no server; {rule}; the servers are {known:.1000}"
                )

    @staticmethod
    def _may_match(pattern: str, server: str) -> bool:
        """Whether some start of the pattern matches the server's name and its dot, and the rest could be a tool's."""
        return any(fnmatchcase(f"{server}.", pattern[:end]) for end in range(1, len(pattern) + 1))

    def has_server(self, *names: str) -> bool:
        return any(self._may_match(pattern, name) for pattern in self.patterns for name in names)

    def matching(self, servers: Sequence[str], tools: Sequence[str]) -> set[str]:
        """Returns the patterns that allow a tool, given its server's names and its own."""
        names = {f"{server}.{tool}" for server in servers for tool in tools}
        return {pattern for pattern in self.patterns if any(fnmatchcase(name, pattern) for name in names)}
