"""The engine with NumPy and pandas is chosen, checked and limited as any engine is, and works with all the rest."""

import importlib.metadata
import io
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from packaging.licenses import canonicalize_license_expression

from sandpool import Limits, Pool, RejectedError, SandpoolError
from sandpool_workers.engines.numpy import NumPy

IMPORTS = "import numpy as np, pandas as pd\n"
DRAWS = (
    "[np.random.rand(), np.random.randn(), np.random.default_rng().random(), pd.Series(range(9999)).sample(4).tolist()]"
)


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "sandpool", *arguments], capture_output=True, text=True, input="")


def test_naming_either_library_chooses_the_engine_for_both():
    with Pool("python", packages={"python": ["NumPy>=2", "python-dateutil"]}, workers=1) as pool:
        assert pool.run("python", IMPORTS + "pd.Series(np.arange(100000)).sum()").value == 4999950000
        assert "cpython-numpy" in [adapter["id"] for adapter in pool.status()["registeredAdapters"]]
        assert "NumPy and pandas are there" in (guide := pool.describe("python"))
        assert "no pip, pandas" not in guide


def test_the_example_in_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs/numpy.md").read_text()
    exec(page.split("```py\n")[1].partition("```")[0], {})


def test_the_command_line_chooses_it_and_proves_it():
    code = "import pandas; print(pandas.Series([1, 2]).sum())"
    done = command("derive", "--enable", "python", "--package", "python:pandas", "--python", code)
    assert (done.stdout, done.returncode) == ("3\n", 0), done.stderr
    report = json.loads(command("proofs", "--language", "python", "--package", "python:pandas", "--json").stdout)
    assert report["passed"]
    assert [engine["sha256"] for engine in report["engines"]] == [NumPy().record().sha256]


@pytest.mark.parametrize(
    ("entry", "why"), [("pandas<2", "is inside the engine as version"), ("pandas[excel]", "cannot have extras")]
)
def test_what_the_engine_does_not_hold_is_refused(entry, why):
    with pytest.raises(RejectedError, match=why):
        Pool("python", packages={"python": [entry]})


def test_an_engine_that_was_changed_is_refused(tmp_path):
    (tmp_path / NumPy().binary().name).write_bytes(NumPy().binary().read_bytes() + b"\0\1\0")
    with pytest.raises(SandpoolError, match="has SHA-256"):
        Pool("python", packages={"python": ["pandas"]}, engines=tmp_path)


def test_the_wheel_carries_every_licence():
    wheel = importlib.metadata.distribution("sandpool-numpy")
    assert canonicalize_license_expression(wheel.metadata["License-Expression"]) == NumPy().record().license
    texts = "".join(wheel.read_text(f"licenses/{name}") for name in wheel.metadata.get_all("License-File"))
    holders = (
        "NumPy Developers|AQR Capital|Gustavo Niemeyer|University of Tennessee|fast_float|LLVM|Zig|Python Software"
    )
    assert [holder for holder in holders.split("|") if holder not in texts] == []


def test_the_owners_module_can_use_pandas_and_cannot_fix_the_random_numbers(tmp_path):
    (tmp_path / "prices.py").write_text(IMPORTS + "np.random.seed(1)\ntable = pd.Series({'tea': 3})")
    with Pool("python", packages={"python": ["pandas", tmp_path / "prices.py"]}, workers=1) as pool:
        first, second = (pool.run("python", "from prices import *\ntable, np.random.rand()").value for _ in range(2))
    assert first[0] == second[0] == {"tea": 3}
    assert first[1] != second[1]


def test_a_frame_can_be_styled_when_jinja2_is_a_package():
    with Pool("python", packages={"python": ["pandas", "jinja2"]}, workers=1) as pool:
        code = IMPORTS + "pd.DataFrame([0.256]).style.format('{:.0%}').to_html()"
        assert ">26%</td>" in pool.run("python", code).check().value


def test_a_script_can_ask_for_versions_and_learns_nothing_of_the_build_machine(pool):
    code = "import importlib.metadata as m; {n: m.version(n) for n in args['names']}, repr(np.show_config('dicts'))"
    versions, config = pool.run("python", IMPORTS + code, args={"names": list(NumPy().libraries())}).check().value
    assert versions == NumPy().libraries()
    assert "'/" not in config


def test_nothing_carries_from_one_job_to_the_next(pool):
    pool.run("python", IMPORTS + "np.pi = 3; pd.options.display.max_rows = 1; np.seterr(all='raise')").check()
    code = IMPORTS + "np.pi > 3, pd.options.display.max_rows, np.geterr()['divide']"
    assert pool.run("python", code).value == [True, 60, "warn"]


def test_random_numbers_are_fresh_in_each_job_and_follow_the_seed(pool):
    def draws(**options):
        return pool.run("python", IMPORTS + DRAWS, **options).check().value

    for first, second in ((draws(), draws()), (draws(seed=1), draws(seed=2))):
        assert all(one != other for one, other in zip(first, second, strict=True))
    assert draws(seed=1) == draws(seed=1)


def test_each_call_of_a_prepared_script_draws_afresh_unless_the_script_gave_a_seed(pool):
    code = "fresh, old, fixed = np.random.default_rng(), np.random.RandomState(), np.random.default_rng(1)\n"
    code += "def draw():\n  return "
    code += "[np.random.rand(), fresh.random(), old.rand(), fresh.spawn(1)[0].random(), fixed.random()]"
    script = pool.prepare("python", IMPORTS + code, entry="draw")
    first, second = script.call().check().value, script.call().check().value
    assert [one == other for one, other in zip(first, second, strict=True)] == [False] * 4 + [True]


def test_a_normal_value_that_is_held_from_the_top_level_lasts_only_in_a_seeded_generator(pool):
    code = "R = np.random.RandomState\nstates = [R(), R(np.random.PCG64()), R(1)]\n"
    code += "draw = lambda: [state.randn() for state in states]\ndraw()"
    script = pool.prepare("python", IMPORTS + code, entry="draw")
    first, second = script.call().check().value, script.call().check().value
    assert [one == other for one, other in zip(first, second, strict=True)] == [False, False, True]


def test_a_buffer_of_c_longs_is_read_at_its_own_width(pool):
    code = "import array; a = np.asarray(array.array('l', [1, -2]))\n"
    code += "rows = np.asarray(memoryview(np.array([(3, 4)], 'i4,u4')))\n"
    code += "a, np.frombuffer(a.tobytes(), a.dtype.char), rows.tolist()"
    assert pool.run("python", IMPORTS + code).check().value == [[1, -2], [1, -2], [[3, 4]]]


def test_a_session_keeps_its_frames_and_its_seed(pool):
    with pool.session("python") as session:
        session.run(IMPORTS + "f = pd.DataFrame({'v': np.arange(100000)}); np.random.seed(3)").check()
        session.run("f['w'] = f.v**2").check()
        saved = session.dump()
    with pool.restore(saved) as session:
        value = session.run("f.w.sum(), np.random.rand() == np.random.RandomState(3).rand()").check().value
    assert value == [333328333350000, True]


def test_a_recording_replays_the_same_draws(pool):
    first = pool.run("python", IMPORTS + DRAWS, record=True).check()
    assert pool.replay(first.recording).check().value == first.value


def test_files_go_in_and_come_out(pool, tmp_path):
    (tmp_path / "in.csv").write_bytes("\ufeffshop,units\r\né,1\r\n\r\né,2".encode())
    code = "t = pd.read_csv('in.csv').groupby('shop').sum(); t.to_csv('out.csv'); t.to_excel('out.xlsx')"
    files = pool.run("python", IMPORTS + code, files={"in.csv": tmp_path / "in.csv"}).check().files
    assert files["out.csv"].decode() == "shop,units\né,3\n"
    assert list(openpyxl.load_workbook(io.BytesIO(files["out.xlsx"])).active.values) == [("shop", "units"), ("é", 3)]


@pytest.mark.parametrize(
    "code",
    [
        "np.ones(10**8)",
        "np.empty(2**32 + 1, 'uint8')",
        "np.zeros(10**12)",
        "np.arange(2**32 + 1)",
        "np.ones(1).resize(2**29 + 1, refcheck=False)",
        "np.repeat([1], 2**32 + 1)",
        "np.bincount([2**32])",
        "np.broadcast_to(0, 2**32 + 1)",
        "np.fft.fft(np.ones(3_000_017))",
        "np.unique(np.arange(6 * 10**6), sorted=False)",
        "np.linalg.svd(np.ones((2900, 2900)))",
        "pd.unique(np.arange(10**7))",
        "pd.DataFrame({'k': [0] * 10**5}).pipe(lambda f: f.merge(f))",
        "import io; pd.read_csv(io.BytesIO(b'1,2,3,4\\n' * 10**7), low_memory=False)",
        "pd.Series(np.arange(5 * 10**6)).to_json(indent=40)",
    ],
)
def test_running_out_of_memory_is_memory_limit(pool, code):
    assert pool.run("python", IMPORTS + code + "\nNone").failure.reason == "memory_limit"


def test_a_limit_below_what_the_engine_holds_says_so(pool):
    with pytest.raises(RejectedError, match="needs"):
        pool.run("python", "1", limits=Limits(max_memory_bytes=32 << 20))


def test_numpy_can_print_its_warnings(pool):
    result = pool.run("python", IMPORTS + "np.seterr(all='print'); np.ones(1) / 0; None").check()
    assert result.stderr == "Warning: divide by zero encountered in divide\n"


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("f.plot()", "there is no SciPy, Matplotlib"),
        ("f.to_parquet('f')", "there is no SciPy, Matplotlib"),
        ("f.to_markdown()", "the pool's owner can add it as a package"),
        ("import scipy", "these are here: numpy, pandas, dateutil, openpyxl"),
        ("np.fft.fft([1], 0)", "ValueError"),
        ("f['b']", "KeyError: 'b' (line 3)"),
    ],
)
def test_what_is_absent_or_wrong_raises_and_says_why(pool, code, advice):
    assert advice in pool.run("python", f"{IMPORTS}f = pd.DataFrame({{'a': [1]}})\n{code}").failure.message
