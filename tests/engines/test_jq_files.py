import pytest

from sandpool import Limits, RejectedError
from sandpool.model.job import EmptyPipe

BOM = "\ufeff"


def jq(pool, code, files, *flags, **options):
    return pool.run("jq", code, files=files, flags=flags, **options)


def test_modules_and_data_are_found_as_in_jq(pool):
    files = {
        "a.jq": 'module {v: 1}; import "c" as c {search: "./deep/../lib"}; def a: c::c;',
        "b/b.jq": "def b: 2;",
        "lib/c.jq": "def c: 3;",
        "deep/d.json": "4 5",
    }
    code = 'import "a" as a; include "b"; import "deep/d" as $d; a::a, b, $d, ("a" | modulemeta | .v), .'
    assert jq(pool, code, files).check().values == [3, 2, [4, 5], 1, {}]


@pytest.mark.parametrize("flags", [["-L", "x", "-L", "y", "-L", "x"], ["-Lx/", "-L y"], ["--library-path", "./x"]])
def test_the_first_folder_of_the_search_path_wins(pool, flags):
    assert jq(pool, 'include "m"; f', {"y/m.jq": "def f: 2;", "x/m.jq": "def f: 1;"}, *flags).check().values == [1]


def test_a_module_may_have_a_bom_and_crlf(pool):
    files = {"m.jq": f'{BOM}# Note\r\ndef f:\r\n  "a\r\nb";\r\n', "d.json": f"{BOM}1\r\n"}
    assert jq(pool, 'include "m"; import "d" as $d; f, $d', files).check().values == ["a\nb", [1]]


def test_a_cycle_is_seen_however_its_paths_are_spelt(pool):
    files = {"lib/m.jq": 'import "m" as m {search: "../lib/."}; def f: 1;'}
    assert "circular import of /sandbox/lib/m.jq" in jq(pool, 'include "lib/m"; f', files).failure.message


@pytest.mark.parametrize("code", ['include "utils"; .', 'import "utils" as $u; .', '"utils" | modulemeta'])
def test_a_missing_module_lists_the_files(pool, code):
    message = jq(pool, code, {"util.jq": ""}).failure.message
    assert "module not found: utils; the files in the working folder, /sandbox, are util.jq" in message


def test_a_modules_error_is_not_given_as_a_line_of_the_filter(pool):
    failure = jq(pool, 'include "m"; .', {"m.jq": "\n\ndef f: ;"}).failure
    assert (failure.reason, failure.line, "/sandbox/m.jq, line 3" in failure.message) == ("syntax_error", None, True)


@pytest.mark.parametrize(
    "flags",
    [
        ["--slurpfile", "s", "a b=.json", "--rawfile", "r", "./t.txt"],
        ["--slurpfile s a b=.json", "--rawfile r t.txt"],
    ],
)
def test_files_become_variables_and_are_then_no_input(pool, flags):
    files = {"a b=.json": f"{BOM}1 [2]", "t.txt": f"{BOM}é\r\n", "in.json": "7"}
    result = jq(pool, "., $s, $r, $ARGS.named", files, *flags, args={"n": 0}).check()
    assert result.values == [7, [1, [2]], "é\r\n", {"n": 0, "s": [1, [2]], "r": "é\r\n"}]


def test_a_variable_that_cannot_be_bound_fails_before_the_filter_runs(pool):
    broken = jq(pool, "1", {"a.json": "{"}, "--slurpfile a a.json")
    assert (broken.stdout, broken.failure.exit_code) == ("", 2)
    assert "Bad JSON in --slurpfile a a.json: Unfinished" in broken.failure.message
    assert "args has a variable" in jq(pool, "1", {"a": ""}, "--rawfile a a", args={"a": 1}).failure.message


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["b.json"], "'b.json', which is not one of the job's files; its files are 'a.json', 'lib/m.jq'"),
        (["r"], "no dash names 'r'"),
        (["/etc/passwd"], "not one of the job's files"),
        (["--rawfile", "x", "../a.json"], "--rawfile names '../a.json'"),
        (["--slurpfile", "a.json"], "a variable's name and then a file's"),
        (["--slurpfile", "$x", "a.json"], "without its"),
        (["--slurpfile x a.json", "--rawfile x a.json"], "a second value"),
        (["-L", "li"], "not a folder"),
        (["-L", "/"], "not a folder"),
        (["-"], "the source called input"),
        (["--load-packages"], "not allowed"),
        (["--input=a.json"], "not allowed"),
        (["a.json"] * 70_000, "shorter"),
    ],
)
def test_a_wrong_name_is_refused(pool, flags, said):
    with pytest.raises(RejectedError, match=said):
        jq(pool, ".", {"a.json": "1", "lib/m.jq": ""}, *flags)


@pytest.mark.parametrize(
    ("flags", "options", "values"),
    [
        ([], {}, ["z/1", "a", "z/2"]),
        ([], {"input": EmptyPipe()}, ["z/1", "a", "z/2"]),
        ([], {"input": "0"}, ["<stdin>"]),
        ([], {"input": ""}, []),
        ([], {"sources": {"log": "text"}}, ["<stdin>"]),
        (["-L", "z"], {}, ["a"]),
        (["-L", "."], {}, ["z/1", "a", "z/2"]),
        (["a", "d.json", "./a"], {}, ["a", "d.json", "./a"]),
        (["-R", "a"], {"sources": {"log": "text"}}, ["a"]),
        (["a", "-", "z/1"], {"input": "0"}, ["a", "<stdin>", "z/1"]),
    ],
)
def test_which_files_are_the_input(pool, flags, options, values):
    files = {"z/1": "1", "a": "2", "m.jq": 'import "d" as $d; def f: 1;', "z/2": "3", "d.json": "4"}
    assert jq(pool, 'include "m"; input_filename', files, *flags, **options).check().values == values


@pytest.mark.parametrize(
    ("flags", "code", "values"),
    [
        ([], "[., input_filename, input_line_number]", [[1, "a", 1], [2, "a", 1], [3, "b", 1]]),
        (["-s"], ".", [[1, 2, 3]]),
        (["-n"], "input_filename, [inputs], input_filename", [None, [1, 2, 3], "b"]),
        (["-R"], ".", ["1", "2", "3"]),
        (["-Rs"], ".", ["1\r\n2\n3\n"]),
        (["--stream"], ".[1]", [1, 2, 3]),
    ],
)
def test_one_file_never_runs_into_the_next(pool, flags, code, values):
    files = {"a": f"{BOM}1\r\n2", "empty": "", "mark": BOM, "b": f"{BOM}3\n"}
    assert jq(pool, code, files, *flags).check().values == values


def test_errors_say_which_file_and_line(pool):
    assert jq(pool, ".a", {"a": "{}\n", "b": "{}\n1\n"}).failure.message.startswith("jq: error (at b:2): Cannot index")
    cut = jq(pool, ".", {"a": "0\n", "b": "0\n[1,", "c": "2]"})
    assert (cut.stdout, cut.failure.message.endswith("at line 2, column 3 (in b)")) == ("0\n0\n", True)
    assert "a is UTF-16" in jq(pool, ".", {"a": "text".encode("utf-16")}, "-R").failure.message


def test_a_file_larger_than_memory_is_streamed(pool, tmp_path):
    (path := tmp_path / "big.jsonl").write_text(f'"{"x" * 9997}é"\n' * 4000)
    limits = Limits(max_memory_bytes=32 << 20)
    result = jq(pool, "reduce inputs as $text (0; . + ($text | length))", {"big": path}, "-n", limits=limits)
    assert result.check().values == [9998 * 4000]


def test_nothing_of_a_jobs_files_carries_over(pool):
    jq(pool, 'import "d" as $d; .', {"lib/d.json": "1", "t": ""}, "-L", "lib", "--rawfile t t").check()
    assert jq(pool, ".", {"lib/d.json": "2"}).values == [2]
    assert pool.run("jq", "get_search_list, $ARGS.named, .").values == [[], {}, {}]
