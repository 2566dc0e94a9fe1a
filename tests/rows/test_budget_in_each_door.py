"""A request's own budget for rows, which has one name in every door."""

import subprocess

import pytest

from sandpool import RejectedError
from tests.drivers import SANDPOOL, Client
from tests.mcp_door.agents import connect, output_id

CODE = "range(3000)"
OPERATION = {"language": "jq", "code": CODE}


def fills(rows, budget):
    return budget * 0.7 < len(rows.encode()) <= budget


def test_the_library_takes_a_budget_under_its_old_name_too(pool):
    result = pool.run("jq", CODE)
    assert fills(result.rows(max_row_bytes=9000), 9000) and result.rows(max_bytes=500) == result.rows(max_row_bytes=500)
    for wrong in ({"max_row_bytes": 0}, {"max_row_bytes": 500, "max_bytes": 500}):
        with pytest.raises(RejectedError):
            result.rows(**wrong)


def test_the_command_line_takes_a_budget():
    command = [*SANDPOOL, "derive", "--no-stdin", "--jq", CODE, "--format", "rows", "--max-row-bytes"]
    assert fills(subprocess.run([*command, "9k"], capture_output=True, text=True, check=True).stdout, 9216)
    refused = subprocess.run([*command, "0"], capture_output=True, text=True, check=False)
    assert refused.returncode == 2 and "the budget for rows is 0" in refused.stderr


def test_a_request_over_json_lines_takes_a_budget(tmp_path):
    with Client("--enable", "jq", "--workers", "1", "--vault", tmp_path) as client:
        stored = client.ask({"operation": OPERATION})["outputId"]
        for request in (
            {"operation": OPERATION},
            {"op": "retrieve", "outputId": stored},
            {"op": "search", "query": "1", "limit": 1000},
            {"op": "batch", "steps": [{"operation": OPERATION}] * 2},
        ):
            for budget in (700, 9000.0):
                assert fills(client.ask({**request, "format": "rows", "maxRowBytes": budget})["rows"], budget)
        for wrong in (0, 1.5, "9", True, (1 << 20) + 1):
            assert "maxRowBytes" in client.ask({"operation": OPERATION, "maxRowBytes": wrong})["failure"]["message"]
        batch = {"op": "batch", "format": "rows", "steps": [{"operation": OPERATION, "maxRowBytes": 700}]}
        assert "give it to the batch" in client.ask(batch)["rows"]


def test_a_call_over_mcp_takes_a_budget(tmp_path):
    with connect("--enable", "jq,javascript", "--workers", "1", errors=tmp_path / "stderr") as agent:
        stored = output_id(agent.call("derive", **OPERATION, maxRowBytes=None))
        for tool, arguments in (
            ("derive", OPERATION),
            ("derive", {"language": "javascript", "code": "'line\\n'.repeat(3000)", "session": "main"}),
            ("retrieve", {"outputId": stored}),
            ("search", {"query": "1", "limit": 1000}),
            ("batch", {"steps": [OPERATION]}),
        ):
            assert fills(agent.call(tool, **arguments, maxRowBytes=9000), 9000)
