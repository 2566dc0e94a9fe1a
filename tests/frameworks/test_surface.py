"""What the adapters offer keeps working. Add to tests/released/adapters.json; change nothing that is in it."""

import importlib
import inspect
import json

from sandpool.integrations.options import Options
from tests.released.test_promises import HERE, _parameters


def surface():
    found = {"options": list(Options.__annotations__)}
    for adapter in ("dspy", "langchain", "pydantic_ai", "smolagents"):
        module = importlib.import_module(f"sandpool.integrations.{adapter}")
        for name in module.__all__:
            found[f"{adapter}.{name}"] = _parameters(value := getattr(module, name))
            for member in vars(value) if inspect.isclass(value) else ():
                if member[0] != "_":
                    found[f"{adapter}.{name}.{member}"] = _parameters(getattr(value, member))
    return found


def test_the_adapters_surface_is_exactly_what_was_pinned():
    assert surface() == json.loads((HERE / "adapters.json").read_text())
