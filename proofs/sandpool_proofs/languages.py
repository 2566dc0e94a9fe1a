"""Each language's proof scripts, and the imports that its engine may have."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SCRIPTS = Path(__file__).parent / "scripts"
# The job's own parts, a clock, and random bytes. None of these can name a file, an address or a process.
_BASIC = {"size", "read", "now", "random"}
_ALLOWED = {
    "javascript": _BASIC | {"call", "wait"},
    "jq": _BASIC | {"gmtime", "timegm", "strptime"},
    "python": _BASIC | {"call", "wait", "sleep"},
}


def allowed_imports(language: str) -> set[str]:
    return {f"sandpool.{name}" for name in _ALLOWED[language]}


def script(language: str, name: str, args: Mapping[str, Any]) -> str | None:
    """None if the language has no means even to try. `"@key"` stands for an argument where only a constant may be."""
    path = next((_SCRIPTS / language).glob(f"{name}.*"), None)
    if path is None:
        return None
    code = path.read_text()
    for key, value in args.items():
        code = code.replace(f'"@{key}"', json.dumps(value))
    return code
