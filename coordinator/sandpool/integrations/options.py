"""What every adapter passes on to its pool."""

import textwrap
from collections.abc import Mapping
from typing import TypedDict

from sandpool.library import Pool
from sandpool.model.job import Source, Tools
from sandpool.model.limits import Limits


class Options(TypedDict, total=False):
    """These apply to each script that a model writes."""

    files: Mapping[str, Source] | None
    limits: Limits | None
    tenant: str | None


def checked(options: Options) -> Options:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    return options


def describe(pool: Pool, language: str, tools: Tools | None, options: Options) -> str:
    """Returns the text for a model: the guest API, the limits, the tools, and the names of its files."""
    text = pool.describe(language, tools=tools, limits=options.get("limits"))
    if files := options.get("files"):
        text += f"\n\nThe working folder has these files: {textwrap.shorten(', '.join(files), 2000)}"
    return text
