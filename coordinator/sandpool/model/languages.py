"""The names that people give languages."""

from collections.abc import Iterable
from pathlib import Path

from sandpool.model.errors import UnavailableError, invalid
from sandpool.model.failure import DISABLED, Failure
from sandpool_workers.engines import ENGINES
from sandpool_workers.engines.base import Dialect, Engine

_BY_NAME = {name: engine for engine in ENGINES.values() for name in (engine.language, *engine.short_names)}
_DIALECTS = {
    name: (engine, dialect)
    for engine in ENGINES.values()
    for dialect in engine.dialects
    for name in (dialect.name, *dialect.short_names)
}
_BY_NAME |= {name: engine for name, (engine, _) in _DIALECTS.items()}


def engine_named(name: object) -> Engine:
    if isinstance(name, str) and (engine := _BY_NAME.get(name)):
        return engine
    raise invalid(f"{name!r:.80} is not a language; the languages are {', '.join(ENGINES)}")


def dialect_named(name: str) -> Dialect | None:
    return _DIALECTS[name][1] if name in _DIALECTS else None


def full_name(name: str) -> str:
    """The full name of a language or of a dialect."""
    return dialect.name if (dialect := dialect_named(name)) else engine_named(name).language


def enabled_languages(names: Iterable[str]) -> tuple[str, ...]:
    chosen = {language for name in names for language in (ENGINES if name == "all" else [engine_named(name).language])}
    return tuple(language for language in ENGINES if language in chosen)


def not_enabled(language: str) -> UnavailableError:
    advice = f"its owner can turn it on with --enable {language}, or Pool(languages=[{language!r}])"
    return UnavailableError(Failure(DISABLED, "not_enabled", f"{language} is not enabled in this pool; {advice}"))


def language_of(script: Path) -> str:
    for engine in ENGINES.values():
        if script.suffix.lower() in engine.suffixes:
            return engine.language
        for dialect in engine.dialects:
            if script.suffix.lower() in dialect.suffixes:
                return dialect.name
    suffixes = ", ".join(
        suffix
        for engine in ENGINES.values()
        for suffix in (engine.suffixes[0], *(dialect.suffixes[0] for dialect in engine.dialects))
    )
    raise invalid(f"the name {script} does not tell its language; end it in one of {suffixes}, or give --language")
