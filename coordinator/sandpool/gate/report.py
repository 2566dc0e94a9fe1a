"""Runs the proofs afresh, and formats the findings for people and for programs."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import orjson

from sandpool.gate.passes import Passes
from sandpool.gate.proving import prove
from sandpool.model.errors import SandpoolError
from sandpool.model.limits import wire_name
from sandpool.model.settings import Settings
from sandpool.model.terminal import printable
from sandpool_proofs import REQUIRED, Verdict, proof_limits


class Finding(NamedTuple):
    language: str
    engine: dict[str, Any]
    verdicts: list[Verdict]

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    def groups(self) -> dict[str, list[Verdict]]:
        return {
            "The nine required proofs": [verdict for verdict in self.verdicts if verdict.required],
            "Further proofs": [verdict for verdict in self.verdicts if not verdict.required],
        }

    def facts(self) -> dict[str, str]:
        limits = ", ".join(f"{name} {value}" for name, value in self.engine.get("limits", {}).items())
        return {name: limits if name == "limits" else str(value) for name, value in self.engine.items()}


def examine(language: str, settings: Settings) -> Finding:
    """Runs a language's proofs, and updates the cache: a pass is remembered, and a failed proof erases an old pass."""
    engine: dict[str, Any] = {}
    try:
        engine = settings.engine(language).record()._asdict()
        verdicts, facts = prove(language, settings)
    except (SandpoolError, OSError) as error:
        why = printable(f"not run: {error}")
        return Finding(language, engine, [Verdict(language, name, True, False, why) for name in REQUIRED])
    engine["limits"] = {wire_name(name): value for name, value in proof_limits(facts.least_memory)._asdict().items()}
    engine["image"] = facts.image_sha256
    engine["runtime"] = facts.wasmtime
    engine["confinement"] = f"none: {facts.unconfined_because}" if facts.unconfined_because else "seccomp"
    finding, passes = Finding(language, engine, verdicts), Passes(language, settings, facts)
    if finding.passed:
        passes.remember()
    else:
        passes.forget()
    return finding


def _result(verdict: Verdict) -> str:
    return "passed" if verdict.passed else "FAILED"


def as_json(findings: Sequence[Finding]) -> str:
    report = {
        "passed": all(finding.passed for finding in findings),
        "engines": [{"language": finding.language, **finding.engine} for finding in findings],
        "proofs": [verdict._asdict() for finding in findings for verdict in finding.verdicts],
    }
    return orjson.dumps(report, option=orjson.OPT_INDENT_2).decode() + "\n"


def as_markdown(findings: Sequence[Finding]) -> str:
    lines = ["# Sandbox proofs"]
    for finding in findings:
        lines += ["", f"## {finding.language}", "", *(f"- {name}: {value}" for name, value in finding.facts().items())]
        for title, verdicts in finding.groups().items():
            lines += ["", f"### {title}", "", "| Proof | Result | Evidence |", "|---|---|---|"]
            for verdict in verdicts:
                evidence = " ".join(verdict.evidence.split()).replace("|", "\\|").replace("<", "&lt;")
                lines.append(f"| `{verdict.proof}` | {_result(verdict)} | {evidence} |")
    return "\n".join(lines) + "\n"


def as_junit(findings: Sequence[Finding]) -> str:
    root = ElementTree.Element("testsuites", name="sandpool proofs")
    for finding in findings:
        failures = sum(not verdict.passed for verdict in finding.verdicts)
        counts = {"tests": str(len(finding.verdicts)), "failures": str(failures)}
        suite = ElementTree.SubElement(root, "testsuite", counts, name=finding.language)
        properties = ElementTree.SubElement(suite, "properties")
        for name, value in finding.facts().items():
            ElementTree.SubElement(properties, "property", name=name, value=value)
        for verdict in finding.verdicts:
            group = f"{finding.language}.{'required' if verdict.required else 'further'}"
            case = ElementTree.SubElement(suite, "testcase", classname=group, name=verdict.proof)
            if not verdict.passed:
                ElementTree.SubElement(case, "failure", message=printable(verdict.evidence))
            ElementTree.SubElement(case, "system-out").text = printable(verdict.evidence)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def print_tables(findings: Sequence[Finding]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    for finding in findings:
        console.print(finding.language, style="bold")
        for name, value in finding.facts().items():
            console.print(f"  {name:13}{value}")
        for title, verdicts in finding.groups().items():
            table = Table(box=box.SIMPLE_HEAD)
            table.add_column(title, no_wrap=True, min_width=24)
            table.add_column("Result", no_wrap=True)
            table.add_column("Evidence")
            for verdict in verdicts:
                result = Text(_result(verdict), "green" if verdict.passed else "bold red")
                table.add_row(verdict.proof, result, printable(verdict.evidence))
            console.print(table)
    verdicts = [verdict for finding in findings for verdict in finding.verdicts]
    console.print(f"{sum(verdict.passed for verdict in verdicts)} of {len(verdicts)} proofs passed")
