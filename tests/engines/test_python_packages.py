"""Python's packages: how they are gathered, and what a job finds of them."""

import io
import zipfile
from pathlib import Path

import pytest

from sandpool import Pool, RejectedError
from sandpool.packages.python import gather

STATE = """
import random, sqlite3, tempfile
seen = []
unseeded, seeded = random.Random(), random.Random(1)
log = open("/tmp/log", "w")
tempfile.mkstemp()
sqlite3.connect(":memory:").execute("select random()").fetchone()
def draw():
    number = sqlite3.connect(":memory:").execute("select random()").fetchone()[0]
    return random.random(), unseeded.random(), tempfile.mktemp(), number
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def wheel(folder, name, files, *requirements):
    metadata = f"Name: {name}\nVersion: 1.5\n" + "".join(f"Requires-Dist: {each}\n" for each in requirements)
    with zipfile.ZipFile(path := folder / f"{name}-1.5-py3-none-any.whl", "w") as archive:
        for member, text in {**files, f"{name}-1.5.dist-info/METADATA": metadata}.items():
            archive.writestr(member, text)
    return path


@pytest.fixture(scope="module")
def run(private_folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    write(folder, {"state.py": STATE, "loose/first.py": "import second", "loose/second.py": "N = 2", "outside": "x"})
    write(folder / "shop", {"__init__.py": "", "tea.py": "N = 1", "broken.py": "1 / 0", "menu.txt": "tea", ".env": ""})
    (folder / "shop/link").symlink_to(folder / "outside")
    greet = wheel(folder, "greet", {"greet.py": "import tabulate"}, "tabulate", "absent; sys_platform == 'win32'")
    names = ["pyyaml", "python-dateutil", "beautifulsoup4", "jinja2", "openpyxl"]
    paths = [folder / "state.py", folder / "shop", folder / "loose", greet]
    with Pool("python", workers=1, packages={"python": names + paths}) as pool:
        yield lambda code, **options: pool.run("python", code, **options)


@pytest.mark.keeps_descriptors
class TestAJob:
    @pytest.mark.parametrize(
        ("code", "value"),
        [
            ("import yaml; yaml.dump(yaml.safe_load('a: [1, yes]'))", "a:\n- 1\n- true\n"),
            (
                "from dateutil import parser, tz\nparser.parse('2030-7-1 12:00Z').astimezone(tz.gettz('Europe/Paris'))",
                "2030-07-01T14:00:00+02:00",
            ),
            ("import bs4; bs4.BeautifulSoup('<p class=a>x<b>y', 'html.parser').select_one('p.a b').text", "y"),
            ("import jinja2; jinja2.Template('{{ a | e }}').render(a='<')", "&lt;"),
            ("import greet; greet.tabulate.tabulate([[1, 'a']], tablefmt='plain')", "1  a"),
            ("import importlib.metadata; importlib.metadata.version('greet')", "1.5"),
            ("import first, loose.second, shop.tea; first.second.N + loose.second.N + shop.tea.N", 5),
            ("import importlib.resources; (importlib.resources.files('shop') / 'menu.txt').read_text()", "tea"),
            ("import os, shop; sorted(os.listdir(*shop.__path__))", ["__init__.py", "broken.py", "menu.txt", "tea.py"]),
            ("import sys; {'yaml', 'dateutil.parser', 'shop.tea', 'first'} - set(sys.modules)", []),
        ],
    )
    def test_can_use_the_packages(self, run, code, value):
        assert run(code).check().value == value

    def test_reads_the_workbook_that_another_saved(self, run):
        saved = run("import openpyxl\nbook = openpyxl.Workbook()\nbook.active.append(['é', 1.5])\nbook.save('a.xlsx')")
        assert zipfile.ZipFile(io.BytesIO(saved.check().files["a.xlsx"])).testzip() is None
        code = "import openpyxl; list(openpyxl.load_workbook('a.xlsx').active.values)"
        assert run(code, files=saved.files).check().value == [["é", 1.5]]

    def test_finds_nothing_of_an_earlier_job_or_of_the_loading(self, run):
        code = "import os, state\nstate.seen.append(1)\nstate.seen, state.log.closed, os.listdir('/tmp'), input()"
        assert [run(code, input=text).check().value for text in "ab"] == [[[1], True, [], text] for text in "ab"]
        assert "Read-only" in run("import shop; open(shop.__file__, 'w')").failure.message

    def test_can_change_and_collect_what_is_immortal_without_the_next_job_seeing_it(self, run):
        code = """
import gc, sys, weakref, yaml
before = sys._is_immortal(yaml.SafeLoader), yaml.safe_load("a: 1"), hasattr(yaml, "kept")
class Mine(yaml.SafeLoader): pass
yaml.kept, dropped = Mine(""), weakref.ref(Mine(""))
yaml.kept.cycle, kept = yaml.kept, weakref.ref(yaml.kept)
yaml.SafeLoader.add_constructor("tag:yaml.org,2002:int", lambda *_: "mine")
gc.collect()
*before, yaml.safe_load("1"), kept() is yaml.kept.cycle, dropped() is None
"""
        assert [run(code).check().value for _ in range(2)] == [[True, {"a": 1}, False, "mine", True, True]] * 2

    def test_draws_fresh_random_numbers_unless_a_seed_was_chosen(self, run):
        first, second = (run("import state; *state.draw(), state.seeded.random()").check().value for _ in range(2))
        assert [a == b for a, b in zip(first, second, strict=True)] == [False, False, False, False, True]

    def test_is_told_why_an_import_fails(self, run):
        assert run("import shop.broken").failure.type == "ZeroDivisionError"
        assert "these are here: yaml, dateutil, bs4" in run("import pandas").failure.message

    @pytest.mark.parametrize(
        ("code", "said"),
        [
            ("import yaml; yaml.CSafeLoader", "drop the C"),
            ("from yaml import CDumper", "drop the C"),
            ("import bs4; bs4.BeautifulSoup('', 'lxml')", "use 'html.parser'"),
        ],
    )
    def test_is_told_what_to_use_in_place_of_native_code(self, run, code, said):
        assert said in run(code).failure.message


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"fast/__init__.py": "from . import _core", "fast/_core.abi3.so": ""}, r"needs native code \(fast._core\)"),
        ({"fast/__init__.py": "", "fast/tree.abi3.so": ""}, r"needs native code \(fast.tree\)"),
        (
            {"fast/__init__.py": "raise OSError('no library')", "fast/libcore.so": ""},
            r"cannot be imported without its native code \(fast.libcore\)",
        ),
        ({"fast.py": "1 / 0"}, "cannot be imported: `import fast` raised ZeroDivisionError"),
    ],
)
def test_a_package_that_cannot_run_is_refused_by_name(tmp_path, files, said):
    wheels = [wheel(tmp_path, "outer", {"outer.py": "import fast"}, "fast"), wheel(tmp_path, "fast", files)]
    with pytest.raises(RejectedError, match=f"fast, which outer depends on, {said}"):
        Pool("python", packages={"python": wheels})


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        (["no-such-thing"], "no-such-thing is not installed"),
        (["yaml"], "the distribution 'PyYAML'"),
        (["pyyaml<1"], "is installed as version"),
        (["two words"], "valid name"),
        (["./missing.py"], "missing.py' does not exist"),
        ([Path("notes.txt")], "must be a .py file, a folder or a wheel"),
        ([Path("my-rates.py")], "must be a Python identifier"),
        ([Path("broken.whl")], "broken.whl' cannot be read"),
        (["pyyaml", Path("yaml.py")], "has a module yaml, and so has pyyaml"),
    ],
)
def test_an_entry_that_cannot_be_gathered_is_refused_with_the_cause(tmp_path, monkeypatch, entries, said):
    write(tmp_path, dict.fromkeys(["notes.txt", "my-rates.py", "broken.whl", "yaml.py"], "x"))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RejectedError, match=said) as raised:
        gather(entries)
    assert str(raised.value).count("the python package") == 1
