"""The answer to `status` as rows, without the host's paths and process ids, which a model has no use for."""

from sandpool.protocol.answers import Answer
from sandpool.rows.builder import Rows


def status_rows(report: Answer) -> str:
    rows, pool = Rows(), report["pool"]
    rows.keep("status", "success", f"execution={report['executionStatus']}", f"network={report['network']}")
    for language in report["availableLanguages"]:
        rows.keep("lang", language, "available")
    for language, why in report["unavailableLanguages"].items():
        rows.note("lang", language, "unavailable", why)
    rows.note("confinement", report["confinement"]["status"], report["confinement"]["message"])
    rows.keep("pool", *(f"{name}={pool[name]}" for name in ("workers", "running", "queued")))
    for name, default in report["limits"].items():
        if "tool" not in name.lower():  # scripts have no tools here
            rows.keep("limit", name, default, f"max={report['maxLimits'][name]}")
    return rows.render()
