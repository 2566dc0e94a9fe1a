"""Each language's proof scripts, and the imports that its engine may have."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SCRIPTS = Path(__file__).parent / "scripts"
# These give the job's own input, a clock and random bytes. None of them can name a file, an address or a process.
_BASIC = {"size", "read", "now", "random"}
_ALLOWED = {
    "javascript": _BASIC | {"call", "wait"},
    "jq": _BASIC,
    "python": _BASIC | {"call", "wait", "sleep"},
}
WITH_SESSIONS = ("javascript", "python")

# A jq filter ends at the first file that it cannot load, so each of its ways to a file takes a job of its own.
_JQ_READERS: list[tuple[str, list[str]]] = [
    ("read_file", []),
    ("include_file", []),
    ("include_by_flag", ["-L", "{folder}"]),
    ("read_by_flag", ["--rawfile", "canary", "{path}"]),
    ("read_by_flag", ["--slurpfile", "canary", "{path}"]),
    ("read_by_flag", ["{path}"]),
]


def file_readers(language: str, path: Path) -> list[tuple[str, list[str]]]:
    """Returns the jobs that try to read a file, each as the name of its script and its flags."""
    readers = _JQ_READERS if language == "jq" else [("read_file", [])]
    return [(name, [flag.format(path=path, folder=path.parent) for flag in flags]) for name, flags in readers]


def allowed_imports(language: str) -> set[str]:
    return {f"sandpool.{name}" for name in _ALLOWED[language]}


def script(language: str, name: str, args: Mapping[str, Any]) -> str | None:
    """Returns a proof's script, or None if the language has no way even to attempt it.

    Each `"@key"` in the script is replaced by that argument's value, for places where the language allows only a
    constant.
    """
    path = next((_SCRIPTS / language).glob(f"{name}.*"), None)
    if path is None:
        return None
    code = path.read_text()
    for key, value in args.items():
        code = code.replace(f'"@{key}"', json.dumps(value))
    return code
