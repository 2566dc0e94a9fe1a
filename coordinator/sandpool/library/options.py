"""The keyword arguments that several of a pool's methods have in common."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from sandpool.model.errors import invalid
from sandpool.model.job import Functions, Job, OnOutput, Source, Tools
from sandpool.model.limits import LIMITS, Limits
from sandpool.tools.toolset import Toolset

if TYPE_CHECKING:
    from datetime import datetime

_MISPLACED_OPTIONS = {
    "entry": "only `prepare` takes an entry, since the script's top level must run to find it",
    "timeout": "give limits=Limits(timeout_ms=...)",
    "variables": "only a session's cell takes variables; give a job `args`",
    **{name: f"give limits=Limits({name}=...)" for name in LIMITS},
}


class JobOptions(TypedDict, total=False):
    sources: Mapping[str, Source] | None
    input: Source | None
    files: Mapping[str, Source] | None
    args: Mapping[str, Any] | None
    flags: Sequence[str]
    limits: Limits | None
    tools: Tools | None
    persist: bool
    id: str | int | None
    record: bool
    seed: int | None
    now: "datetime | None"
    functions: Functions | None
    tenant: str | None
    on_output: OnOutput | None


class Given(TypedDict, total=False):
    """What a session, or a job that is run again, takes from its caller."""

    files: Mapping[str, Source] | None
    tools: Tools | None
    functions: Functions | None
    limits: Limits | None
    tenant: str | None


class GivenFields(NamedTuple):
    """The rest of `Given`, in the order that a request takes it."""

    files: Mapping[str, Source] | None
    limits: Limits | None
    tenant: str | None


def given(options: Given, usual: Toolset) -> tuple[Toolset, GivenFields]:
    if unknown := options.keys() - Given.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    tools = usual.replaced(options.get("tools"), options.get("functions"))
    return tools, GivenFields(options.get("files"), options.get("limits"), options.get("tenant"))


def required_answers(answers: object) -> object:
    if answers is None:
        raise invalid("answers must be a dict by the id of each pending call, not None")
    return answers


def job_from(language: str | Job, code: str | None, options: JobOptions) -> Job:
    if not isinstance(language, Job):
        if unknown := options.keys() - JobOptions.__optional_keys__:
            name = min(unknown)
            advice = _MISPLACED_OPTIONS.get(name) or f"the options are {', '.join(JobOptions.__annotations__)}"
            raise TypeError(f"unexpected keyword argument {name!r}; {advice}")
        return Job(language, code, **options)  # type: ignore[arg-type]  # a missing script is refused with the rest
    if code is not None or options:
        raise invalid("give either a Job or its fields, not both")
    return language
