"""A tool with a declaration, and how any tool can end its script."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sandpool.model.errors import invalid


@dataclass(frozen=True, slots=True, eq=False)
class Tool:
    """A tool that takes named arguments: one object in JavaScript, and keywords in Python.

    A script can catch the error for a reply that is over `max_tool_bytes`, which from a plain function ends the job.

    Args:
        function: It is called with keywords, and may be async.
        description: For the model. By default it is the function's docstring.
        input_schema: The JSON Schema of its arguments, which is shown but not enforced. By default it comes from the
            function's annotations, and each argument is then checked and converted to its annotated type.
        output_schema: The JSON Schema of its value. By default it comes from the annotation.
        errors: The types of exception whose messages the script may see, besides `ToolError`.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    description: str | None = None
    input_schema: Mapping[str, Any] | None = None
    output_schema: Mapping[str, Any] | None = None
    errors: tuple[type[BaseException], ...] = ()

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise invalid(f"a Tool needs a function, not {type(self.function).__name__}")
        for name in ("input_schema", "output_schema"):
            if not isinstance(schema := getattr(self, name), Mapping | None):
                raise invalid(f"a Tool's {name} must be a JSON Schema as a dict, not {type(schema).__name__}")
        if self.input_schema is None:
            from sandpool.model.schemas import AnnotatedSchema  # Most programs never need it.

            object.__setattr__(self, "input_schema", AnnotatedSchema(self.function))
        errors = tuple(self.errors) if isinstance(self.errors, tuple | list) else (self.errors,)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in errors):
            raise invalid("a Tool's errors must be classes of exception, as in errors=(ValueError,)")
        object.__setattr__(self, "errors", errors)


class Finish(Exception):
    """Raise this in a tool to end its script, whatever that catches, as a success whose `finished` is true.

    Args:
        value: The job's value: anything that a tool may return.
    """

    def __init__(self, value: Any = None) -> None:
        super().__init__(value)
        self.value = value
