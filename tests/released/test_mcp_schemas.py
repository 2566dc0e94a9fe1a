"""The MCP tools that a release offered keep their arguments and annotations. Their wording may change."""

import json
from pathlib import Path

import pytest

from tests.mcp_door.agents import connect
from tests.released.test_promises import within
from tests.upstream.entries import plain, write

PINNED = json.loads(Path(__file__).with_name("mcp_schemas.json").read_text())


def offered(setup, folder):
    upstream = ["--upstream", write(folder, box=plain()), "--allow", "*"] if setup == "upstream" else []
    with connect("--enable", "all", "--root", folder, *upstream, errors=folder / "stderr") as agent:
        return {name: tool.model_dump(by_alias=True, exclude_none=True) for name, tool in agent.tools().items()}


def required(schema):
    """Lists the arguments that a call must give, however deep they are."""
    inner = {**schema.get("properties", {}), **({"[]": schema["items"]} if "items" in schema else {})}
    return [*schema.get("required", ()), *(f"{name}.{one}" for name in inner for one in required(inner[name]))]


@pytest.mark.parametrize("setup", ["alone", "upstream"])
def test_every_pinned_schema_and_annotation_is_still_offered(setup, tmp_path):
    pinned = PINNED["alone"] | PINNED[setup]
    tools = offered(setup, tmp_path)
    assert within(pinned, tools) == pinned
    assert tools.keys() == pinned.keys(), "pin a new tool"
    for name, tool in PINNED["alone"].items():
        assert required(tools[name]["inputSchema"]) == required(tool["inputSchema"])
