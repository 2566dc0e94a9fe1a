"""The examples in the manual run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sandpool.model.limits import ANY_SIZE, LIMITS, wire_name

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.M | re.S)
# tests/frameworks/ runs the examples that need a framework.
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text()) and page.name != "frameworks.md"]


def shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "XDG_DATA_HOME": str(folder / ".data")}
    options = {"cwd": folder, "env": env, "stdin": subprocess.DEVNULL, "capture_output": True, "encoding": "utf-8"}
    return subprocess.run(["bash", "-c", command], check=False, **options)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_every_example_runs_and_prints_what_is_shown(page, tmp_path):
    for kind, text in BLOCK.findall(page.read_text()):
        if kind == "python":
            (tmp_path / "example.py").write_text(text)
            done = shell("python example.py", tmp_path)
            assert done.returncode == 0, f"{text}\n{done.stderr}"
            continue
        for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
            command, shown = re.fullmatch(r"((?:.*\\\n)*.*)\n((?s:.*))", step).groups()
            done = shell(f"exec 2>&1; {command}", tmp_path)
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.fullmatch(pattern, done.stdout, re.S), f"{command}\n{done.stdout}"


def test_the_demo_runs():
    done = subprocess.run([sys.executable, ROOT / "examples/demo.py"], capture_output=True, text=True, check=True)
    assert done.stdout.count(" 20 in ") == 3
    assert all(reason in done.stdout for reason in ("timeout", "output_limit", "memory_limit", "script_error"))
    assert re.search(r"killed, and undone\n.* 1150\n.*'total.txt': b'1150 cents'", done.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_manual_gives_every_limit_with_its_default_and_its_highest_value():
    units = {"": 1, "s": 1000, "h": 3_600_000, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}

    def number(cell):
        found = re.match(r"(\d+) ?(\w*)", cell)
        return int(found[1]) * units[found[2]] if found else ANY_SIZE

    table = (ROOT / "docs/settings.md").read_text().partition("## Limits")[2]
    rows = re.findall(r"^\| `(\w+)`[^|]*\| ([^|]*) \| ([^|]*) \|$", table, re.M)
    documented = {name: (number(default), number(highest)) for name, default, highest in rows}
    assert documented == {wire_name(name): (limit.default, limit.highest) for name, limit in LIMITS.items()}
