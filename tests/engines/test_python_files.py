"""Python's standard library on the private file system."""

import gzip
import io
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing

import pytest

from sandpool import Limits


def py(pool, code, **options):
    return pool.run("python", code, **options)


def test_the_usual_modules_work_on_files(pool):
    code = """
import glob, gzip, os, shelve, shutil, tempfile, zipfile
from pathlib import Path
shutil.copytree("in", "out")
with tempfile.TemporaryDirectory() as scratch, tempfile.NamedTemporaryFile("w+") as note:
    note.write("note"), note.flush()
    shutil.copy2(note.name, f"{scratch}/note.txt")
    shutil.move(f"{scratch}/note.txt", "out")
    with shelve.open(f"{scratch}/shelf") as shelf: shelf["key"] = [1]
    with shelve.open(f"{scratch}/shelf") as shelf: kept = shelf["key"]
with gzip.open("out/b.gz", "wt") as file: file.write("é")
Path("out/empty").touch()
Path("out/empty").chmod(0o755)
shutil.make_archive("all", "zip", "out"), shutil.make_archive("all", "gztar", "out")
shutil.rmtree("out")
shutil.unpack_archive("all.tar.gz", "/tmp/again")
sorted(glob.glob("**/*.*", root_dir="/tmp/again", recursive=True)), os.listdir("/tmp"), kept
"""
    result = py(pool, code, files={"in/deep/a.txt": "a"}).check()
    assert result.value == [["b.gz", "deep/a.txt", "note.txt"], ["again"], [1]]
    assert sorted(result.files) == ["all.tar.gz", "all.zip"]
    archive = zipfile.ZipFile(io.BytesIO(result.files["all.zip"]))
    assert (archive.read("note.txt"), gzip.decompress(archive.read("b.gz"))) == (b"note", "é".encode())
    with tarfile.open(fileobj=io.BytesIO(result.files["all.tar.gz"])) as tar:
        assert [tar.getmember(f"./{name}").mode for name in ("empty", "b.gz", "deep")] == [0o755, 0o644, 0o755]


# Each expression is run in turn, and its value or its error is printed.
STEPS = r"""
open("d"), open("d", "w"), open("a/x"), open("a/"), open("new/", "w"), open(""), open("a", "x"), open("no/../a")
open("x" * 300, "w"), os.rmdir("a"), os.rmdir("d"), os.rmdir("."), os.remove("d"), os.listdir("a"), os.close(99)
os.rename("a", "d"), os.rename("d", "a"), os.rename("d", "d/e/f"), os.rename("d/e", "d"), shutil.copy("a", "a")
open("a").read(), open("a", newline="").read(), open("a", encoding="utf-8-sig").readlines(), open("a", "ab").tell()
(f := open("a", "r+b", 0)).seek(9999), f.write(b"x"), f.truncate(5000), f.seek(-1), f.seek(4090), f.read(9)
shutil.copy2("a", "b"), os.remove("a"), f.seek(0), f.read(4), os.fstat(f.fileno()).st_nlink, f.close()
os.utime("b", (1, 1)), os.path.getmtime(shutil.copy2("b", "d")), Path("b").touch(), os.path.getmtime("b") > 1
shutil.copytree("d", "k"), shutil.copytree("d", "k"), shutil.copytree("d", "k", dirs_exist_ok=True)
os.chdir("k"), os.rename("../k", "../m"), Path.cwd().name, sorted(os.listdir()), os.chdir("..")
os.renames("m/e/c", "n/o/c"), sorted(glob.glob("**", recursive=True)), sorted(Path("d").rglob("*"))
(box := mailbox.mbox("m/x")).lock(), box.add("Subject: a"), box.close(), sorted(os.listdir("m"))
os.get_terminal_size(), os.get_terminal_size(99), shutil.rmtree("b"), shutil.rmtree("m"), sorted(os.listdir())
"""


def test_values_and_errors_about_files_are_those_of_a_native_python(pool, tmp_path):
    code = f"""
import ast, errno, glob, mailbox, os, shutil
from pathlib import Path
for line in ast.parse({STEPS!r}).body:
    for step in map(ast.unparse, line.value.elts):
        try: print(step, ascii(eval(step)))
        except OSError as error: print(step, type(error).__name__, errno.errorcode.get(error.errno))
"""
    files = {"a": "\ufeffé\r\nb\n".encode(), "d/e/c": b"c"}
    (tmp_path / "d/e").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    native = subprocess.check_output([sys.executable, "-Xutf8", "-c", code], cwd=tmp_path, text=True)
    assert py(pool, code, files=files).check().stdout.splitlines() == native.splitlines()


@pytest.mark.parametrize("ending", ["pass", "raise SystemExit", "return 1", "import gc; gc.collect()"])
def test_files_that_are_left_open_are_finished(pool, ending):
    code = """
import csv, gzip, zipfile
csv.writer(plain := open("a.csv", "w", newline="")).writerow([1, 2])
packed = gzip.open("b.gz", "wt"); packed.write("b")
archive = zipfile.ZipFile(open("c.zip", "wb"), "w"); archive.writestr("c", "c")
"""
    result = py(pool, code + ending).check()
    assert (result.files["a.csv"], gzip.decompress(result.files["b.gz"]), result.stderr) == (b"1,2\r\n", b"b", "")
    assert zipfile.ZipFile(io.BytesIO(result.files["c.zip"])).read("c") == b"c"


def rows_in(content, folder):
    (folder / "returned.db").write_bytes(content)
    with closing(sqlite3.connect(folder / "returned.db")) as db:
        return db.execute("select * from t").fetchall()


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_file_comes_back_with_what_was_committed(pool, tmp_path, journal):
    with closing(sqlite3.connect(path := tmp_path / "a b?.db")) as db:
        db.executescript(f"pragma journal_mode = {journal}; create table t(n); insert into t values (1)")
    code = """
import sqlite3
writer, reader = sqlite3.connect("a b?.db"), sqlite3.connect("file:a%20b%3f.db?mode=ro", uri=True)
with writer: writer.execute("insert into t values (2)")
writer.execute("insert into t values (3)")
reader.execute("select sum(n) from t").fetchone()
"""
    result = py(pool, code, files={path.name: path}).check()
    assert (result.value, list(result.files)) == ([3], [path.name])
    assert rows_in(result.files[path.name], tmp_path) == [(1,), (2,)]


def test_a_database_whose_log_holds_changes_is_refused(pool, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        db.executescript("create table t(n); pragma journal_mode = wal; insert into t values (1)")
        files = {name: (tmp_path / name).read_bytes() for name in ("a.db", "a.db-wal")}
    code = "import sqlite3\nsqlite3.connect('a.db').execute('select * from t').fetchall()"
    assert "wal_checkpoint" in py(pool, code, files=files).failure.message


def test_a_file_larger_than_the_memory_is_streamed(pool, tmp_path):
    with (path := tmp_path / "large").open("wb") as file:
        file.seek((3 << 30) - 3)
        file.write(b"end")
    code = """
file = open("large", "rb")
file.seek(-(80 << 20), 2)
count = 0
while piece := file.read(1 << 20): count, last = count + len(piece), piece
count, file.tell(), last[-3:].decode()
"""
    result = py(pool, code, files={"large": path}, limits=Limits(max_memory_bytes=64 << 20))
    assert result.check().value == [80 << 20, 3 << 30, "end"]


def test_modules_beside_the_script_are_imported(pool):
    files = {"rates.py": "\ufeffVAT = 20\r\n", "shop/__init__.py": "", "shop/tea.py": "from rates import VAT"}
    code = "import shop.tea\nwith open('made.py', 'w') as f: f.write('N = 1')\nimport made\nshop.tea.VAT + made.N"
    result = py(pool, code, files=files).check()
    assert (result.value, list(result.files)) == (21, ["made.py"])
    assert py(pool, "import rates").failure.type == "ModuleNotFoundError"


@pytest.mark.parametrize("name", ["statistics", "shlex"])
def test_a_module_beside_the_script_comes_before_the_library_unless_it_is_a_source(pool, name):
    code, files = f"import {name}\nhasattr({name}, 'MINE')", {f"{name}.py": "MINE = 1"}
    assert py(pool, code, files=files).check().value is True
    assert py(pool, code, files=files, input="MINE = 1").check().value is False


def test_a_traceback_has_the_lines_of_the_scripts_modules(pool):
    failure = py(pool, "import sums\n\nsums.half()", files={"sums.py": "def half():\n    return 1 / 0"}).failure
    assert (failure.line, "return 1 / 0" in failure.message) == (3, True)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("open('Data.csv')", "are data.csv, in/a.txt; read_text(alias) reads the sources, which are log"),
        ("open('log')", "read_text('log')"),
        ("open('/out.txt', 'w')", "only in its working folder"),
        ("open('/mnt/data/out.txt', 'w')", "only in its working folder"),
        ("import sqlite3; sqlite3.connect('no/a.db')", "data.csv, in/a.txt"),
        ("import os; os.symlink('data.csv', 'b')", "shutil.copy"),
        ("import os; os.fwalk('in')", "use os.walk"),
        ("import os; os.listdir(os.open('in', os.O_RDONLY))", "only by its path"),
        ("from shutil import disk_usage", "no disk here"),
    ],
)
def test_an_error_about_a_file_says_what_is_there(pool, code, said):
    failure = py(pool, code, files={"data.csv": "", "in/a.txt": ""}, sources={"log": "x"}).failure
    assert said in failure.message.partition("\n")[0]
