"""Show the languages, limits and confinement in force. Each enabled language is started and proven first.

sandpool status --enable all
"""

import argparse
from typing import Any

import orjson

from sandpool.cli.options import add_settings, read_settings
from sandpool.coordinator import Coordinator
from sandpool.status import status
from sandpool.terminal import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the answer to a status request")
    add_settings(parser, "pool", "sandbox", "files", "vault", "limits", "tools")


def _lines(report: dict[str, Any]) -> dict[str, str]:
    lines = {"execution": report["executionStatus"]}
    if not report["enabled"]:
        lines["execution"] += "; name languages with --enable or SANDPOOL_ENABLE"
    for adapter in report["registeredAdapters"]:
        (language,) = adapter["languages"]
        state = "available" if language in report["availableLanguages"] else "not enabled"
        lines[language] = (
            f"{report['unavailableLanguages'].get(language, state)} ({adapter['id']} {adapter['version']})"
        )
    pool, vault = report["pool"], report["vault"]
    lines["network"] = report["network"]
    lines["confinement"] = report["confinement"]["message"]
    lines["pool"] = f"{pool['workers']} running at once, {pool['maxQueue']} queued"
    lines["vault"] = f"{vault['directory']} ({vault['policy']})" if vault else "none named"
    for name, value in report["limits"].items():
        lines[name] = f"{value}" + (f", up to {most}" if (most := report["maxLimits"][name]) != value else "")
    return lines


def run(options: argparse.Namespace) -> int:
    coordinator = Coordinator(read_settings(options))
    try:
        report = status(coordinator)
    finally:
        coordinator.close(cancel=True)
    if options.json:
        print(orjson.dumps(report, option=orjson.OPT_INDENT_2).decode())
    else:
        for name, value in _lines(report).items():
            print(printable(f"{name:24}{value}"))
    return 0
