"""The `batch` op, through a real `sandpool serve`."""

import pytest

from tests.drivers import SPIN, Client, derive, eventually

REPORT = "console.log('ok 1\\nFAILED test files: a.js\\nok 2')"


def batch(*steps, **fields):
    return {"id": "b", "op": "batch", "steps": list(steps), **fields}


@pytest.fixture(scope="module")
def server():
    with Client("--enable", "js", "--workers", "2", "--timeout-ms", "60000") as client:
        yield client


def test_steps_of_every_kind_are_answered_in_order_and_searched(tmp_path):
    with Client("--enable", "js", "--vault", tmp_path / "vault") as client:
        old = client.ask({"op": "store", "text": "one\nold failed test files\nthree\n"})["outputId"]
        answer = client.ask(
            batch(
                derive(REPORT, label="tests"),
                {"label": "before", "op": "retrieve", "outputId": old, "lines": "2-3"},
                {"op": "search", "query": "three"},
                queries=["failed test files", "three", "absent"],
                format="rows",
            )
        )
    new = answer["steps"][0]["outputId"]
    assert [(step["label"], step["op"]) for step in answer["steps"]] == [
        ("tests", "derive"),
        ("before", "retrieve"),
        ("3", "search"),
    ]
    assert answer["queries"][0]["hits"] == [
        {"step": 2, "label": "before", "outputId": old, "stream": "stdout", "line": 2, "text": "old failed test files"},
        {
            "step": 1,
            "label": "tests",
            "outputId": new,
            "stream": "stdout",
            "line": 2,
            "text": "FAILED test files: a.js",
        },
    ]
    assert [(hit["step"], hit["line"]) for hit in answer["queries"][1]["hits"]] == [(2, 3), (3, 3)]
    rows = answer["rows"].splitlines()
    assert rows[:2] == ["batch|routed|steps=3|ok=3|failed=0|c=3", "q|answered|failed test files|hits=2"]
    assert [row for row in rows if row.startswith(("step|", "details|", "q|un"))] == [
        "q|unanswered|absent|hits=0",
        "step|1|tests|derive|ok|success",
        f"step|2|before|retrieve|ok|lines=3|raw={old}",
        "step|3|3|search|ok|hits=1",
        "details|steps+queries",
    ]
    assert rows[-2:] == [f"rec|vault|{new}|stdout|1-3", f"rec|vault|{old}|stdout|2-3"]


def test_queries_need_no_vault_and_see_values_and_failed_steps(server):
    steps = derive("'the needle'"), derive("console.error('a needle too'); throw new Error('x')")
    hits = server.ask(batch(*steps, queries=["NEEDLE"]))["queries"][0]["hits"]
    assert hits == [
        {"step": 1, "label": "1", "stream": "value", "line": 1, "text": "the needle"},
        {"step": 2, "label": "2", "stream": "stderr", "line": 1, "text": "a needle too"},
    ]


def test_a_hit_in_a_metadata_only_output_offers_no_id_to_retrieve(tmp_path):
    with Client("--enable", "js", "--vault", tmp_path / "vault", "--vault-policy", "hybrid") as client:
        answer = client.ask(batch(derive("'a.js'"), queries=["a.js"]))
    assert answer["steps"][0]["persistence"]["recoverability"] == "metadata_only"
    assert [sorted(hit) for hit in answer["queries"][0]["hits"]] == [["label", "line", "step", "stream", "text"]]


def test_a_long_output_does_not_crowd_out_another_steps_hit(server):
    query = server.ask(batch(derive("'hit\\n'.repeat(50000)"), derive("'hit'"), queries=["hit"]))["queries"][0]
    assert (len(query["hits"]), query["more"], query["hits"][1]["step"]) == (20, True, 2)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (7, "Expected `object`"),
        ({"op": "batch", "steps": []}, "cannot be a step"),
        ({"op": "store", "text": "x"}, "cannot be a step"),
        (derive("1", colour="red"), "unknown field `colour`"),
        (derive("1", label="x" * 65), "label"),
        (derive("1", tools=["price"]), "tools are only for"),
        (derive("1", "python"), "not enabled"),
        ({"op": "search", "query": "x"}, "there is no vault"),
    ],
)
def test_a_bad_step_is_only_that_steps_failure(server, step, words):
    answer = server.ask(batch(step, derive("6 * 7"), queries=["", "42"], format="rows"))
    assert (answer["toolStatus"], answer["ok"], answer["failed"], answer["steps"][1]["value"]) == ("ok", 1, 1, 42)
    assert words in answer["steps"][0]["failure"]["message"]
    assert [query["status"] for query in answer["queries"]] == ["failed", "answered"]
    assert answer["rows"].startswith("batch|routed|steps=2|ok=1|failed=1|c=2\n")


@pytest.mark.parametrize(("steps", "queries", "words"), [(0, 0, ">= 1"), (65, 0, "<= 64"), (1, 17, "<= 16")])
def test_the_numbers_of_steps_and_queries_are_bounded(server, steps, queries, words):
    answer = server.ask(batch(*[derive("1")] * steps, queries=["q"] * queries))
    assert (answer["id"], answer["toolStatus"]) == ("b", "error")
    assert words in answer["failure"]["message"]


def test_arguments_keep_every_digit_in_a_step(server):
    step = derive("String(args.n)", args={"n": 2**53 - 1})
    assert server.ask(batch(step))["steps"][0]["value"] == str(2**53 - 1)


def test_few_steps_are_in_flight_and_a_cancel_ends_them_all(server):
    def pool():
        return server.ask({"op": "status"})["pool"]

    server.send(batch(*[derive(SPIN["javascript"])] * 20, queries=["x"], format="rows"))
    eventually(lambda: (now := pool())["running"] == 2 and now["queued"] == 6)
    server.send({"id": "c", "op": "cancel", "target": "b"})
    answers = {answer["id"]: answer for answer in (server.read(), server.read())}
    assert answers["c"]["cancelled"]
    assert [step["deriveExecution"]["status"] for step in answers["b"]["steps"]] == ["cancelled"] * 20
    assert answers["b"]["rows"].startswith("batch|cancelled|steps=20|ok=0|failed=20|c=8\n")
    eventually(lambda: pool()["running"] == 0)


def test_labels_queries_and_outputs_cannot_forge_a_row(server):
    forged = "x|y\nstep|9|z\x1b"
    step = derive("console.log(args.text)", args={"text": forged}, label=forged)
    rows = server.ask(batch(step, queries=["step|9"], format="rows"))["rows"]
    assert [row for row in rows.splitlines() if row.startswith("step")] == [
        r"step|1|x\x7cy\nstep\x7c9\x7cz\x1b|derive|ok|success"
    ]
    assert "q|answered|step\\x7c9|hits=1\n" in rows
    assert "\x1b" not in rows


def test_rows_keep_to_their_budget_and_show_every_step(server):
    steps = [derive(f"'step {n} line\\n'.repeat(300)") for n in range(64)]
    rows = server.ask(batch(*steps, queries=["line"], format="rows"))["rows"]
    assert len(rows.encode()) <= 4096 + 512 * 65
    assert all(f">|step {n} line\n" in rows for n in range(64))
