import json
import random

import jq as native
import pytest

from sandpool import Limits, RejectedError


def jq(pool, code, *flags, **options):
    return pool.run("jq", code, flags=flags, **options)


def test_sources_are_an_object_of_texts(pool):
    assert jq(pool, ".", sources={"a": 'x"\n', "b": "1"}).values == [{"a": 'x"\n', "b": "1"}]
    assert jq(pool, ".").values == [{}]


@pytest.mark.parametrize(
    ("flags", "code", "text", "stdout"),
    [
        ((), ".id", '{"id":12345678901234567891}', "12345678901234567891\n"),
        ((), ".", "", ""),
        (["-s"], "map(.n) | add", '{"n":1}\r\n\r\n{"n":2}', "3\n"),
        (["-s"], ".", None, "[]\n"),
        (["--raw-input", "--raw-output"], 'select(test("^E"))', "I a\nE b\n", "E b\n"),
        (["-R"], ".", "a\r\nb\r\n", '"a"\n"b"\n'),
        (["-n"], "[inputs]", "1 2", "[1,2]\n"),
        (["-j"], ".[]", '["a",1]', "a1"),
        (["-S", "-a"], ".", '{"b":"é","a":1}', '{"a":1,"b":"\\u00e9"}\n'),
        (["--tab"], ".", "[1]", "[\n\t1\n]\n"),
        (["-rc"], ".[]", '["a",[1]]', "a\n[1]\n"),
        (["-nR"], "[inputs]", "a\nb", '["a","b"]\n'),
        (["--indent", "1"], ".", "[1]", "[\n 1\n]\n"),
        (["--indent=1", "--indent=2", "--indent=1"], ".", "[1]", "[\n 1\n]\n"),
        (["--indent=3", "-S"], ".", "[1]", "[\n   1\n]\n"),
        (["--indent 7", "-c"], ".", "[1]", "[1]\n"),
        (["--raw-output0"], ".[]", '["a\\n",1]', "a\n\x001\x00"),
        (["--stream"], ".", "[7]", "[[0],7]\n[[0]]\n"),
        (["--seq"], ".", "\x1e[1]\n", "\x1e[1]\n"),
        ((), "-1", None, "-1\n"),
        ((), "[$ENV, env]", None, "[{},{}]\n"),
        ((), '"a", halt, "b"', None, '"a"\n'),
    ],
)
def test_input_and_flags_work_as_in_jq(pool, flags, code, text, stdout):
    assert jq(pool, code, *flags, input=text).check().stdout == stdout


@pytest.mark.parametrize("flag", ["--rawfile", "-f", "-L", "--args", "--run-tests", "-rf", "secret.txt", "--indent"])
def test_other_flags_are_refused_by_name(pool, flag):
    with pytest.raises(RejectedError, match=flag):
        jq(pool, ".", flag)


def test_a_string_that_raw_output0_could_not_delimit_is_an_error(pool):
    result = jq(pool, '"a", "b\\u0000c"', "--raw-output0")
    assert (result.stdout, "containing NUL" in result.failure.message) == ("a\0", True)


def test_input_must_be_the_only_source(pool):
    with pytest.raises(RejectedError, match="only one"):
        jq(pool, ".", input="1", sources={"more": "2"})
    with pytest.raises(RejectedError, match="-R reads the source called input"):
        jq(pool, ".", "-R", sources={"log": "text"})


@pytest.mark.parametrize("code", ["--version", "--help", 'include "secrets"; .', "nothing", "1\0 + 1"])
def test_a_filter_is_never_an_option_a_file_or_cut_short(pool, code):
    result = jq(pool, code)
    assert (result.failure.reason, result.stdout) == ("syntax_error", "")


def test_flags_arguments_and_failures_do_not_carry_over(pool):
    assert jq(pool, "$a, error", "-r", args={"a": "a"}).stdout == "a\n"
    result = jq(pool, '"a", $ARGS.named').check()
    assert (result.stdout, result.stderr) == ('"a"\n{}\n', "")


def test_an_error_on_an_early_input_is_not_forgotten(pool):
    result = jq(pool, ".a", input='1 {"a":2}')
    assert (result.stdout, result.failure.reason) == ("2\n", "script_error")
    assert result.stderr.startswith("jq: error (at <stdin>:0): Cannot index number")
    assert result.failure.message == result.stderr.strip()


def test_data_that_looks_like_an_error_is_not_one(pool):
    said = "jq: error (at <stdin>:1): only data\n"
    assert jq(pool, "stderr | empty", input=json.dumps(said)).check().stderr == said


@pytest.mark.parametrize(
    ("code", "flags", "exit_code", "said"),
    [('"bye" | halt_error(3)', (), 3, "bye"), ("false", ["-e"], 1, "status 1"), ("error({a: 1})", (), 5, '{"a":1}')],
)
def test_an_exit_status_is_a_script_error(pool, code, flags, exit_code, said):
    failure = jq(pool, code, *flags).failure
    assert (failure.reason, failure.exit_code, said in failure.message) == ("script_error", exit_code, True)


def test_the_message_of_an_exit_status_says_all_that_explains_it(pool):
    assert jq(pool, '"a\\u0000b" | halt_error(1)').failure.message == "jq exited with status 1: a\0b"
    assert "ignoring parse error" in jq(pool, ".", "-e", "--seq", input="1\n").failure.message


@pytest.mark.parametrize("status", [-2, -1e10])
def test_halting_with_a_negative_status_fails_only_under_exit_status(pool, status):
    assert jq(pool, f"halt_error({status})").failure is None
    assert jq(pool, f"halt_error({status})", "-e").failure.exit_code > 0


def test_gamma_is_the_logarithm_that_it_is_on_linux(pool):
    assert jq(pool, "5 | gamma | exp | round").check().values == [24]


def test_broken_json_names_its_line(pool):
    result = jq(pool, ".", input='{"a":1}\n{"a":\n}\n')
    assert (result.stdout, result.failure.reason) == ('{"a":1}\n', "script_error")
    assert "line 3" in result.failure.message


def test_a_document_too_large_for_memory_suggests_streaming(pool):
    result = jq(pool, "length", input=json.dumps([{"a": 1}] * 100_000), limits=Limits(max_memory_bytes=32 << 20))
    assert (result.failure.reason, "--stream" in result.failure.message) == ("memory_limit", True)


def test_jq_can_be_given_more_than_256_mebibytes(pool):
    assert jq(pool, '"x" * 300e6 | length', limits=Limits(max_memory_bytes=512 << 20)).check().values == [300e6]


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ('"2026-03-01T12:00:00Z" | fromdate | . + 86400 | todate', "2026-03-02T12:00:00Z"),
        ('"01/03/2026" | strptime("%d/%m/%Y") | mktime | strftime("%A %j")', "Sunday 060"),
        ('0 | strflocaltime("%H %Z %z")', "00 UTC +0000"),
        ("-86400 | gmtime", [1969, 11, 31, 0, 0, 0, 3, 364]),
        ('try ("soon" | fromdate) catch "refused"', "refused"),
    ],
)
def test_dates(pool, code, value):
    assert jq(pool, code).check().values == [value]


@pytest.mark.parametrize("depth", [561, 9000])
def test_deep_nesting_is_right(pool, depth):
    text = "[" * depth + "]" * depth
    assert jq(pool, ".", input=text).check().stdout == text + "\n"


def test_nesting_past_the_stack_is_refused_and_never_garbled(pool):
    code = "reduce range(400000) as $_ (0; [.]) | [., .] | flatten(0) | contains(.), (tojson | length), (. == [.])"
    result = jq(pool, code)
    assert result.failure.reason in ("stack_overflow", "script_error", "memory_limit")
    assert jq(pool, "1 + 1").values == [2]


def test_every_builtin_still_compiles_when_it_is_the_only_one_named(pool):
    """Only the definitions that a filter can reach are bound, so one that is missed would show here."""
    (builtins,) = jq(pool, "builtins").values
    assert len(builtins) > 200
    for builtin in builtins:
        name, arity = builtin.split("/")
        call = f"{name}({'; '.join('.' * int(arity))})" if int(arity) else name
        assert jq(pool, f"if false then {call} else 1 end").check().values == [1], builtin


@pytest.mark.parametrize(
    "code",
    [
        "[..]",
        ".a = 1",
        ".b[] |= . + 1",
        ".b[0] += 1 | .z //= 2 | .b[1] *= 3",
        ".b == [1, 2], .b[0] <= 1, .a != 1",
        '"\\(.b | map(tostring) | join("-"))"',
        "def map(f): 7; map(.), with_entries(.value = 0)",
        ". as {b: [$x]} ?// $x | $x",
        '@csv "\\(.b)", (.b | tojson | ascii_downcase | gsub("1"; "x"))',
    ],
)
def test_syntax_that_implies_a_builtin_agrees_with_native_jq(pool, code):
    document = {"a": {"c": None}, "b": [1, 2]}
    assert jq(pool, code, input=json.dumps(document)).check().values == native.all(code, document)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 1001])
def test_sorting_is_stable_and_agrees_with_native_jq(pool, count):
    rng = random.Random(count)
    rows = [{"key": rng.choice([None, True, rng.randrange(9), "é", [1], {"a": 1}]), f"n{n}": n} for n in range(count)]
    code = "sort_by(.key), group_by(.key), unique, (add // {} | keys)"
    assert jq(pool, code, input=json.dumps(rows)).check().values == native.all(code, rows)


@pytest.mark.parametrize("size", [65535, 65536, 65537, 200_001])
def test_input_of_any_size_arrives_whole(pool, size):
    text = "".join(random.Random(size).choices("abc\n", k=size))
    assert jq(pool, ".", "-R", "-s", "-j", input=text).check().stdout == text


def test_a_filter_can_have_many_arguments(pool):
    assert jq(pool, "$a4999, ($ARGS.named | length)", args={f"a{n}": n for n in range(5000)}).values == [4999, 5000]
