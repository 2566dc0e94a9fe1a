import base64
import hashlib
import itertools
import json
import os

import pytest

from tests.drivers import SPIN, Client, cli, derive


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="module")
def client(root, private_folders):
    flags = ["--enable", "all", "--workers", "2", "--timeout-ms", "60000", "--root", root, "--vault", root / "vault"]
    with Client(*flags) as started:
        yield started


def served(data, *flags):
    done = cli("serve", "--enable", "js", *flags, stdin=data)
    assert (done.returncode, done.stderr) == (0, b"")
    return [json.loads(line) for line in done.stdout.decode().splitlines()]


def line(request):
    return json.dumps(request, ensure_ascii=False).encode()


def test_an_answer_has_the_shape_of_the_reference(client):
    code = "writeText(readLines('log').filter(l => l.includes(args.level)).join())"
    sources = [{"alias": "log", "kind": "inline", "text": "INFO alpha\nERROR beta\n"}]
    answer = client.ask(derive(code, id=1, op="derive", args={"level": "ERROR"}, sources=sources))
    times = {name: answer["deriveExecution"][name] for name in ("durationMs", "queueMs")}
    assert answer == {
        "id": 1,
        "toolStatus": "ok",
        "summary": "Script derive javascript completed with 10 stdout bytes and 0 stderr bytes.",
        "operation": {
            "kind": "script",
            "language": "javascript",
            "codeSha256": "sha256_" + hashlib.sha256(code.encode()).hexdigest(),
        },
        "deriveExecution": {"status": "success", **times, "stdoutBytes": 10, "stderrBytes": 0, "truncated": False},
        "usage": {name: answer["usage"][name] for name in ("cpuMs", "peakMemoryBytes", "toolWaitMs")},
        "stdout": "ERROR beta",
        "stderr": "",
        "outputId": answer["outputId"],
        "persistence": {"status": "vaulted", "recoverability": "exact"},
    }


def test_a_failure_is_ok_with_its_details_and_is_not_stored(client):
    answer = client.ask(derive("print('before')\n1 / 0", "python"))
    assert (answer["toolStatus"], answer["stdout"]) == ("ok", "before\n")
    assert answer["deriveExecution"]["failureKind"] == answer["failure"]["kind"] == "derive_execution_failure"
    assert (answer["failure"]["type"], answer["failure"]["line"]) == ("ZeroDivisionError", 2)
    assert answer["persistence"] == {"status": "not_persisted", "recoverability": "none"}


def test_output_that_is_not_utf8_is_also_given_as_base64(client):
    answer = client.ask(derive("import os; os.write(1, b'a\\xff')", "python"))
    assert (answer["stdout"], base64.b64decode(answer["stdoutBase64"])) == ("a\ufffd", b"a\xff")


def test_every_digit_of_an_argument_survives(client):
    client.write(b'{"operation": {"language": "jq", "code": "$n", "args": {"n": [1.10, 100000000000000000000001]}}}\n')
    assert client.read()["stdout"] == "[1.10,100000000000000000000001]\n"
    assert client.ask(derive("args['n'] + 1", "python", args={"n": 10**30}))["value"] == 10**30 + 1


def test_answers_come_as_they_finish_and_a_job_can_be_cancelled(client):
    client.send(derive("console.log('started');" + SPIN["javascript"], id="slow"), derive("1", id="quick"))
    assert client.read()["id"] == "quick"
    again = client.ask(derive("1", id="slow"))
    assert (again["toolStatus"], "still in flight" in again["failure"]["message"]) == ("error", True)
    client.send({"id": "stop", "op": "cancel", "target": "slow"})
    answers = {answer["id"]: answer for answer in (client.read(), client.read())}
    assert (answers["stop"]["cancelled"], answers["slow"]["deriveExecution"]["status"]) == (True, "cancelled")
    assert client.ask({"op": "cancel", "target": "slow"})["cancelled"] is False
    assert client.ask(derive("1", id="slow"))["value"] == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, "operation"),
        ({"op": "explode"}, "'explode' is not an op"),
        ({"op": "status", "extra": 1}, "`extra`"),
        (derive("1", limit={}), "`limit`"),
        (derive("1", limits={"timeout": 1}), "`timeout`"),
        (derive("1", limits={"timeoutMs": "1"}), "limits.timeoutMs"),
        (derive("1", limits={"timeoutMs": 60001}), "--timeout-ms"),
        (derive("1", enable=["jq"]), "`enable`"),
        (derive("1", args=[1]), "args must be an object"),
        (derive("1", sources=[{"alias": "a"}]), "exactly one of"),
        (derive("1", sources=[{"alias": "a", "text": "", "path": "x"}]), "exactly one of"),
        (derive("1", sources=[{"alias": "a", "kind": "file", "text": ""}]), "kind"),
        (derive("1", sources=[{"alias": "a", "text": ""}] * 2), "two sources"),
        (derive(".", "jq", flags=["--rawfile", "x", "secret.txt"]), "--rawfile"),
    ],
)
def test_an_invalid_request_is_an_error_that_names_the_cause(client, fields, said):
    answer = client.ask({"id": "bad", **fields})
    assert (answer["id"], answer["toolStatus"], answer["deriveExecution"]["status"]) == ("bad", "error", "rejected")
    assert said in answer["failure"]["message"]


def test_a_path_must_be_a_regular_file_under_the_root(client, root, tmp_path):
    (root / "app.log").write_bytes(b"\xef\xbb\xbfinside")
    (tmp_path / "secret").write_text("outside")
    (root / "link").symlink_to(tmp_path / "secret")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")

    def read(path):
        return client.ask(derive("readText('f')", sources=[{"alias": "f", "path": str(path)}]))

    assert read("app.log")["value"] == read(root / "app.log")["value"] == "inside"
    refusals = {
        "link": "outside",
        tmp_path / "secret": "outside",
        "../absent": "outside",
        "pipe": "regular file",
        ".": "regular file",
        next((root / "vault").iterdir()): "vault",
        "absent": "No such file",
        "loop": "loop",
        "a\0b": "null",
        "a/" * 100_000: "longer than",
    }
    for path, said in refusals.items():
        assert said in read(path)["failure"]["message"], path


def test_without_a_root_no_path_is_allowed():
    (answer,) = served(line(derive("1", sources=[{"alias": "f", "path": __file__}])))
    assert "--root" in answer["failure"]["message"]


def test_the_vaults_ops_and_rows(client):
    output = client.ask({"op": "store", "text": "one\nPOL-358 two\nthree\n", "exitCode": 1})["outputId"]
    assert client.ask({"op": "retrieve", "outputId": output, "lines": "2-3"})["text"] == "POL-358 two\nthree\n"
    (hit,) = client.ask({"op": "search", "query": "pol-358"})["hits"]
    assert hit == {"outputId": output, "stream": "stdout", "line": 2, "text": "POL-358 two"}
    answer = client.ask(derive("42", "jq", format="rows", sources=[{"alias": "old", "outputId": output}]))
    kept = answer["outputId"]
    assert answer["rows"].splitlines() == [
        f"derive|success|lang=jq|raw={kept}",
        "p|stdout:1-1",
        ">|42",
        f"rec|vault|{kept}|stdout|1-1",
    ]
    unknown = client.ask({"op": "retrieve", "outputId": "ffout_" + "0" * 24})
    assert (unknown["toolStatus"], unknown["failure"]["reason"]) == ("ok", "unknown_output")


def test_a_request_cannot_enable_a_language():
    answers = {a["id"]: a for a in served(line(derive("1", "jq", id=1)) + b"\n" + line({"id": 2, "op": "status"}))}
    assert (answers[1]["toolStatus"], answers[1]["failure"]["kind"]) == ("ok", "script_derive_disabled")
    assert (answers[2]["availableLanguages"], answers[2]["network"]) == (["javascript"], "off")


def test_requests_as_editors_save_them_all_work_and_pending_work_is_finished():
    big = [{"alias": "input", "text": "é" * 5_000_000}]
    requests = [derive("'a\u2028b'", id=1), derive("readText().length", id=2, sources=big), derive("3", id=3)]
    answers = served(b"\xef\xbb\xbf" + b"\r\n\r\n \t\n".join(map(line, requests)))
    assert {answer["id"]: answer["value"] for answer in answers} == {1: "a\u2028b", 2: 5_000_000, 3: 3}


@pytest.fixture(scope="module")
def between_good_lines(private_folders):
    """Sends a line, with two jobs around it, to a server with small limits. Returns the answers and its number."""
    numbers = itertools.count(3, 4)

    def send(bad):
        client.write(b"\n".join([line(derive("1", id="a")), b"", bad, line(derive("2", id="b")), b""]))
        return {answer["id"]: answer for answer in (client.read() for _ in range(3))}, next(numbers)

    with Client("--enable", "js", "--max-input-bytes", "1000", "--max-script-bytes", "1000") as client:
        yield send
        assert (client.process.communicate(), client.process.returncode) == ((b"", b""), 0)


@pytest.mark.parametrize(
    ("bad", "found_id", "said"),
    [
        (b"hello", None, "not JSON"),
        (b"[1]", None, "Expected `object`"),
        (b'{"id": 7, "operation": {', 7, "not JSON"),
        (b'{"id": "caf\xc3\xa9", "operation": {"language": "js", "code": "\xe9"}}', "café", "not UTF-8"),
        (b'{"id": 7, "operation": {"language": "js", "code": "1", "args": {"a": "\xe9"}}}', 7, "not UTF-8"),
        (b'{"id": 7, "operation": {"language": "js", "code": "1", "args": ' + b"[" * 1_000_000, 7, "nested"),
        (b'{"id": 7, "op": "store", "text": "ab\\ud83d"}', 7, "surrogate"),
        (b'{"id": 1.5, "op": "status"}', None, "`id`"),
        (b'{"id": 7, "text": "' + b"x" * 7_000_000 + b'"}', 7, "longer than"),
        (b'{"text": "' + b"x" * 7_000_000 + b'", "id": 7}', 7, "longer than"),
    ],
    ids=range(10),
)
def test_a_bad_line_gets_one_error_and_harms_no_other(between_good_lines, bad, found_id, said):
    answers, number = between_good_lines(bad)
    assert (len(answers), answers["a"]["value"], answers["b"]["value"]) == (3, 1, 2)
    assert answers[found_id]["toolStatus"] == "error"
    assert said in answers[found_id]["failure"]["message"]
    if "args" not in answers[found_id]["failure"]["message"]:
        assert answers[found_id]["line"] == number


def test_far_more_requests_than_the_queue_holds_are_all_answered():
    answers = served(b"\n".join(line(derive(f"{n}", id=n)) for n in range(2000)), "--max-queue", "3")
    assert sorted((answer["id"], answer["value"]) for answer in answers) == [(n, n) for n in range(2000)]


def test_it_exits_when_its_reader_is_gone():
    with Client("--enable", "js", "--timeout-ms", "600000") as client:
        client.send(derive(SPIN["javascript"]))
        assert client.ask(derive("1"))["value"] == 1
        client.process.stdout.close()
        client.process.wait(20)
        assert client.process.stderr.read() == b""


def test_a_vault_whose_path_is_not_utf8_has_a_status_and_a_bounded_retrieve(tmp_path):
    flags = ("--vault", tmp_path / os.fsdecode(b"v\xff"), "--max-input-bytes", "10", "--max-output-bytes", "10")
    with Client(*flags) as client:
        assert client.ask({"op": "status"})["vault"]["directory"].endswith("v\\xff")
        retrieve = {"op": "retrieve", "outputId": client.ask({"op": "store", "text": "line\n" * 3})["outputId"]}
        assert client.ask(retrieve)["failure"]["reason"] == "input_limit"
        assert client.ask({**retrieve, "lines": "1-2"})["text"] == "line\n" * 2
