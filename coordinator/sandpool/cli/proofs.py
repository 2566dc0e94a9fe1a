"""Run every proof afresh against the real engines, and show the evidence. Exits with 1 if one fails.

It needs no --enable, since only sandpool's own scripts run. It also compiles each engine and remembers each pass, so
running it while a container image is built makes the first job quick. With --package python:pandas, it proves the
Python engine that holds NumPy and pandas.
"""

import argparse
import sys
from pathlib import Path

from sandpool.cli.options import add_settings, read_settings
from sandpool.gate import report
from sandpool.model.errors import invalid
from sandpool.model.languages import enabled_languages

_FORMATS = {"json": report.as_json, "markdown": report.as_markdown, "junit": report.as_junit}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--language", "--enable", action="append", metavar="NAME", help="prove only this one; may be repeated"
    )
    for name in _FORMATS:
        about = f"write the report as {name}, to FILE or in place of the table"
        parser.add_argument(f"--{name}", nargs="?", const="-", metavar="FILE", help=about)
    add_settings(parser, "packages", "sandbox", "isolate_tenants")


def run(options: argparse.Namespace) -> int:
    places = {name: place for name in _FORMATS if (place := getattr(options, name))}
    if list(places.values()).count("-") > 1:
        raise invalid("only one report can go to standard output; give the others a FILE")
    languages = enabled_languages(",".join(options.language or ["all"]).split(","))
    settings = read_settings(options)
    findings = [report.examine(language, settings) for language in languages]
    if "-" not in places.values():
        report.print_tables(findings)
    for name, place in places.items():
        text = _FORMATS[name](findings)
        if place == "-":
            sys.stdout.write(text)
            continue
        try:
            Path(place).write_text(text, encoding="utf-8")
        except OSError as error:
            raise invalid(f"cannot write {place}: {error.strerror}") from None
    return 0 if all(finding.passed for finding in findings) else 1
