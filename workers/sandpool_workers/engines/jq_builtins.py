"""Spares jq from parsing the built-ins that a filter cannot reach.

Many of jq's functions are written in jq, and it parses them all at every start, which is most of a small job's time.
Before each job, that text is overwritten with only the definitions whose names the filter mentions, and theirs in turn.
Nothing of a filter is kept between jobs.
"""

import re

_FIRST = b"def halt_error: "
_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_]*")
# Syntax that jq's parser turns into calls.
_IMPLIED = {b"..": [b"recurse"], b"=": [b"_assign", b"_modify"]}


class Builtins:
    def __init__(self, static_data: bytes) -> None:
        self._at = static_data.index(_FIRST)
        text = static_data[self._at : static_data.index(b"\0", self._at)]
        self._size = len(text)
        self._definitions = re.split(rb"(?m)^(?=def )", text)[1:]
        self._mentions = [set(_NAME.findall(re.sub(rb" # .*|(?m:^#.*)", b"", d))) for d in self._definitions]
        self._by_name: dict[bytes, list[int]] = {}
        for index, definition in enumerate(self._definitions):
            self._by_name.setdefault(_NAME.findall(definition)[1], []).append(index)
            self._mentions[index] |= self._implied(definition)

    @staticmethod
    def _implied(code: bytes) -> set[bytes]:
        code = re.sub(rb"[=!<>]=(?!=)", b"", code)  # comparisons
        return {name for syntax, names in _IMPLIED.items() if syntax in code for name in names}

    def keep_those_used_by(self, script: bytes, memory: memoryview) -> None:
        if b"builtins" in script:
            return
        kept: set[int] = set()
        names = list(
            {found[0] for found in _NAME.finditer(script) if found[0] in self._by_name} | self._implied(script)
        )
        while names:
            for index in self._by_name.get(names.pop(), ()):
                if index not in kept:
                    kept.add(index)
                    names += self._mentions[index]
        text = b"".join(self._definitions[index] for index in sorted(kept))
        memory[self._at : self._at + self._size] = text.ljust(self._size)
