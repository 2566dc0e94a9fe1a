"""The npm packages that the benchmarks and the tests give to scripts, pinned by hash."""

from pathlib import Path

from engine_build.packages import Package, fetch, unpack

LODASH = Package("npm", "lodash@4.18.1", "696942c2a488c9d7428e9ca5f12ccf03b52de01dcdbfe4d4751d392f0491ae16")
DAYJS = Package("npm", "dayjs@1.11.23", "7da0ff55ddb6d4050b91ea0a11a8e9d92c048305155039387373f20be080e594")


def installed(package: Package, folder: Path) -> Path:
    for name, content in unpack(fetch(package)).items():
        path = folder / package.name / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder / package.name
