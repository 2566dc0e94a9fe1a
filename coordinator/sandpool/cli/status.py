"""Show the languages, limits and confinement in force. Each enabled language is started and proven first.

sandpool status --enable all
"""

import argparse

import orjson

from sandpool.cli.options import add_settings, read_settings
from sandpool.model.terminal import printable
from sandpool.service.coordinator import Coordinator
from sandpool.service.status import StatusReport


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the answer to a status request")
    add_settings(parser, "pool", "sessions", "tenants", "packages", "sandbox", "files", "vault", "limits", "tools")


def _lines(report: StatusReport, packages: dict[str, tuple[str, ...]]) -> dict[str, str]:
    lines = {"execution": report.execution_status}
    if not report.enabled:
        lines["execution"] += "; name languages with --enable or SANDPOOL_ENABLE"
    for adapter in report.registered_adapters:
        (language,) = adapter.languages
        state = "available" if language in report.available_languages else "not enabled"
        lines[language] = f"{report.unavailable_languages.get(language, state)} ({adapter.id} {adapter.version})"
    for language, names in packages.items():
        lines[f"{language} packages"] = ", ".join(names)
    lines["network"] = report.network
    lines["confinement"] = report.confinement.message
    lines["pool"] = f"{report.pool.workers} running at once, {report.pool.max_queue} queued"
    lines["sessions"] = f"up to {report.pool.max_session_bytes} bytes in all"
    lines["vault"] = f"{report.vault.directory} ({report.vault.policy})" if report.vault else "none named"
    for name, value in report.limits.items():
        ceiling = report.max_limits[name]
        lines[name] = "off" if value is None else f"{value}" + f", up to {ceiling or 'any'}" * (ceiling != value)
    return lines


def run(options: argparse.Namespace) -> int:
    coordinator = Coordinator(read_settings(options))
    try:
        report = coordinator.status()
    finally:
        coordinator.close(cancel=True)
    if options.json:
        print(orjson.dumps(report.as_dict(), option=orjson.OPT_INDENT_2).decode())
    else:
        for name, value in _lines(report, coordinator.packages).items():
            print(printable(f"{name:24}{value}"))
    return 0
