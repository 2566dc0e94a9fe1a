"""What `describe` declares, and the arguments that a `Tool` takes from its annotations."""

import dataclasses
import datetime
import enum
import functools
import re
import subprocess
import sys
from decimal import Decimal
from typing import Annotated, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar, Unpack

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandpool import RejectedError, Tool

T = TypeVar("T")


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclasses.dataclass
class Item:
    """One line of an order."""

    sku: Annotated[str, "As on the label."]
    size: Size = Size.SMALL
    parts: list["Item"] = dataclasses.field(default_factory=list)


class Address(TypedDict):
    city: str
    zip: "NotRequired[int]"


class Buyer(pydantic.BaseModel):
    name: str = pydantic.Field(description="In full.")
    age: int = pydantic.Field(0, ge=0)


@dataclasses.dataclass
class Page(Generic[T]):
    rows: list[T]


class Point(NamedTuple):
    x: float
    y: float = 0


def order(items: list[Item], to: Address | None = None, buyer: Buyer | None = None, rush: bool = False) -> Page[Buyer]:
    """Places an order."""
    return repr([items, to, buyer, rush])


def anything(**arguments):
    return arguments


def declared(pool, language, tools=None, functions=None):
    """Returns the declarations in `describe`, once the language's own parser has accepted them."""
    text = pool.describe(language, tools=tools, functions=functions)
    _, kind, code = re.search(r"^(```+)(\w+)\n(.*)\n\1$", text, re.DOTALL | re.MULTILINE).groups()
    pool.check(kind, code)
    return code


def test_annotations_are_declared_with_the_fields_of_their_classes(pool):
    tools, functions = {"shop": {"place-order": Tool(order)}}, {"pass": lambda *words, end="": None}
    assert declared(pool, "js", tools, functions) == TYPESCRIPT
    assert declared(pool, "python", tools, functions) == PYTHON


TYPESCRIPT = """\
/** One line of an order. */
type Item = {
  /** As on the label. */
  sku: string;
  /** (default: "s") */
  size?: "s" | "l";
  parts?: Item[];
};
type Address = { city: string; zip?: number };
type Buyer = {
  /** In full. */
  name: string;
  /** (minimum: 0) (default: 0) */
  age?: number;
};
type Page = { rows: Buyer[] };
declare const tools: {
  shop: {
    /** Places an order. */
    place_order(args: {
      items: Item[];
      to?: Address | null;
      buyer?: Buyer | null;
      /** (default: false) */
      rush?: boolean;
    }): Promise<Page>;
  };
};
declare function pass(...words: unknown[]): unknown;"""

PYTHON = '''\
class Item(TypedDict):
    """One line of an order."""
    # As on the label.
    sku: str
    # (default: "s")
    size: NotRequired[Literal['s', 'l']]
    parts: NotRequired[list[Item]]
class Address(TypedDict):
    city: str
    zip: NotRequired[int]
class Buyer(TypedDict):
    # In full.
    name: str
    # (minimum: 0) (default: 0)
    age: NotRequired[int]
class Page(TypedDict):
    rows: list[Buyer]
class tools:
    class shop:
        async def place_order(*, items: list[Item], to: Address | None = None, buyer: Buyer | None = None, \
rush: bool = False) -> Page:
            """Places an order."""
def pass_(*words: Any, end: Any = '') -> Any: ...'''


def test_a_plain_function_keeps_its_line_and_is_declared_where_that_says_more(pool):
    def price(sku: str, count: int = 1) -> float: ...

    tools = {"price": price, "order": order, "import": anything}
    assert "price(sku: string, count?: number): Promise<number>;" in declared(pool, "js", tools)
    stubs, text = declared(pool, "python", tools), pool.describe("python", tools=tools)
    assert "class Item(TypedDict)" in stubs and "price" not in stubs
    assert text.count("Places an order.") == 1 and text.endswith("- `await tools.import_(**arguments)`")


def test_a_function_whose_name_javascript_reserves_is_declared_under_tools(pool):
    functions = {"delete": lambda this: this}
    assert "  delete(this_: unknown): Promise<unknown>;" in declared(pool, "js", functions=functions)
    assert pool.run("js", "await tools.delete(1)", functions=functions).value == 1


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
DEFINITIONS = {
    "a/tree": {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/a~1tree"}}}},
    "base": {"properties": {"id": NUMBER}, "required": ["id"]},
    "loop": {"$ref": "#/$defs/loop"},
}


@pytest.mark.parametrize(
    ("schema", "typescript", "python"),
    [
        ({"type": ["string", "null"]}, "x: string | null", "x: str | None"),
        ({"type": "string", "nullable": True}, "x: string | null", "x: str | None"),
        ({"enum": ["a", 1, True, None]}, 'x: "a" | 1 | true | null', "x: Literal['a', 1, True] | None"),
        ({"items": {"oneOf": [TEXT, {"const": 2}]}}, "x: (string | 2)[]", "x: list[Literal[2] | str]"),
        ({"prefixItems": [TEXT, NUMBER]}, "x: [string, number]", "x: tuple[str, int]"),
        ({"additionalProperties": NUMBER}, "x: { [key: string]: number }", "x: dict[str, int]"),
        ({"$ref": "#/$defs/a~1tree"}, "= { kids?: ATree[] }", "kids: NotRequired[list[ATree]]"),
        ({"$ref": "#"}, "type Root = { x: Root }", "class Root(TypedDict):\n    x: Root"),
        (
            {"allOf": [{"$ref": "#/$defs/base"}, {"properties": {"n": TEXT}}]},
            "x: { id: number; n?: string }",
            "class FX(TypedDict):\n    id: int\n    n: NotRequired[str]",
        ),
        (
            {"properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
            "{ a: string; b?: string } | { a?: string; b: string }",
            "x: FX | FX2",
        ),
        (NUMBER | {"description": "Rows.", "maximum": 9}, "/** Rows. (maximum: 9) */", "x: Rows. (maximum: 9)"),
        ({"$ref": "#/$defs/loop"}, "type Loop = unknown", "type Loop = Any"),
        ({"$ref": "other.json#/a"}, "x: unknown", "x: Any"),
        ({"type": 3, "enum": "a", "anyOf": {}}, "x: unknown", "x: Any"),
    ],
)
def test_a_json_schema_is_declared(pool, schema, typescript, python):
    tools = {"f": Tool(anything, input_schema={"properties": {"x": schema}, "required": ["x"], "$defs": DEFINITIONS})}
    assert typescript in declared(pool, "js", tools)
    assert python in declared(pool, "python", tools)


def test_types_of_one_name_are_shared_only_if_all_that_they_reach_is_alike(pool):
    def tool(leaf):
        definitions = {"Box": {"items": {"$ref": "#/$defs/Leaf"}}, "Leaf": leaf}
        return Tool(anything, output_schema={"$ref": "#/$defs/Box", "$defs": definitions})

    code = declared(pool, "js", {"a": tool(TEXT), "b": tool(NUMBER), "c": tool(TEXT)})
    assert re.findall(r"Promise<(\w+)>", code) == ["Box", "Box2", "Box"]
    assert "type Box2 = Leaf2[];\ntype Leaf2 = number;" in code


def test_arguments_that_cannot_be_keywords_are_declared_as_the_dict_that_python_can_pass(pool):
    tools = {"f": Tool(anything, input_schema={"properties": {"from": TEXT, "max-count": NUMBER}})}
    code = declared(pool, "python", tools)
    assert "'from': NotRequired[str]," in code and "async def f(args: FArgs, /)" in code
    assert pool.run("python", "await tools.f({'from': 'a'})", tools=tools).value == {"from": "a"}


def test_a_schema_that_holds_itself_or_multiplies_is_declared_within_bounds(pool):
    schema = {"properties": {}}
    schema["properties"] |= {"a": schema, "b": schema}
    assert len(pool.describe("js", tools={"f": Tool(anything, input_schema=schema)})) < 200_000
    chain = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 9, "properties": {"a": TEXT}} for n in range(30)}
    assert "a?: string" in declared(
        pool, "js", {"f": Tool(anything, input_schema={"$ref": "#/$defs/0", "$defs": chain})}
    )


PIECES = ["*/", '"""', '"', "'", "\\", "\n", "\r", "\u2028", "\0", "\ud800", "```", "ran()", ";", "#", "é", "__a", " "]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
@settings(max_examples=40, deadline=None)
def test_descriptions_and_names_stay_text(pool, text):
    def declarations(language, text):
        field = {"description": text, "enum": [text], "default": text}
        inner = {"description": text, "properties": {text: field}}
        properties = {"a": field, "b": inner, "c": {"$ref": "#/$defs/A"}, "d": {"$ref": "#/$defs/B"}}
        schema = {"properties": properties, "$defs": {"A": field, "B": inner | {"properties": {"a": field}}}}
        return declared(pool, language, {"f": Tool(anything, description=text, input_schema=schema)})

    # Declarations do nothing when they run, unless some text has become code.
    assert pool.run("ts", declarations("js", text)).check().value is None
    code = "import ast; [type(node).__name__ for node in ast.walk(ast.parse(read_text()))].count('Call')"
    assert pool.run("python", code, input=declarations("python", text)).check().value == 1  # That is the TypedDict.


def test_a_tool_has_a_schema_from_its_annotations_without_what_the_owner_bound():
    def find(text: str, key: str, limit: int = 5): ...

    assert Tool(functools.partial(find, key="secret")).input_schema == {
        "type": "object",
        "properties": {"text": TEXT, "limit": NUMBER | {"default": 5}},
        "required": ["text"],
        "additionalProperties": False,
    }


def test_no_hidden_default_is_declared_and_a_class_without_end_is(pool):
    @dataclasses.dataclass
    class Login(Generic[T]):
        more: "Login[list[T]] | None" = None
        key: str = dataclasses.field(default="hunter2", repr=False)

    usual = Login()

    def enter(login: Login[int] = usual, **to: Unpack[Address]): ...

    code = declared(pool, "python", {"enter": Tool(enter)})
    assert "hunter2" not in code and "login: Login = ..., city: str, zip: int = ...)" in code


def test_a_tool_whose_arguments_could_not_be_checked_is_refused():
    def lost(item: "Missing"): ...  # noqa: F821

    with pytest.raises(RejectedError, match="'Missing' is not defined"):
        Tool(lost)
    with pytest.raises(RejectedError, match="obj is only positional"):
        Tool(len)


def taking(annotation):
    async def tool(x):
        return repr(x)

    tool.__annotations__["x"] = annotation
    return {"f": Tool(tool)}


@pytest.mark.parametrize(
    ("annotation", "given", "converted"),
    [
        (int, 2.0, 2),
        (float, 2, 2.0),
        (float | int, 2, 2),
        (Decimal, 1.1, Decimal("1.1")),
        (datetime.date, "2024-02-29", datetime.date(2024, 2, 29)),
        (set[int], [1, 1], {1}),
        (tuple[int, Size], [1, "l"], (1, Size.LARGE)),
        (dict[int, Point], {"1": [2]}, {1: Point(2.0)}),
        (Address | Item, {"sku": "a", "parts": [{"sku": "b"}]}, Item("a", parts=[Item("b")])),
        (Page[Buyer], {"rows": [{"name": "A"}]}, Page([Buyer(name="A")])),
    ],
)
def test_an_argument_is_converted_to_its_annotated_type(pool, annotation, given, converted):
    result = pool.run("python", "await tools.f(**args)", args={"x": given}, tools=taking(annotation))
    assert result.check().value == repr(converted)


@pytest.mark.parametrize(
    ("annotation", "given", "problem"),
    [
        (int, {"x": "3"}, 'x must be an integer, not "3"'),
        (int, {"x": True}, "x must be an integer, not true"),
        (int, {"y": 1}, "x is missing; y is unknown (it takes x)"),
        (Literal[1, 2], {"x": True}, "x must be one of 1, 2, not true"),
        (Decimal, {"x": "NaN"}, "x must be a finite number"),
        (datetime.date, {"x": "soon"}, "x: Invalid RFC3339"),
        (list[Item] | None, {"x": [{"sku": "a", "size": "m"}]}, 'x[0].size must be one of "s", "l", not "m"'),
        (Address, {"x": {"zip": 1}}, "x.city is missing"),
        (Point, {"x": []}, "x must have 1 to 2 items, not 0"),
        (Buyer, {"x": {"name": "A", "age": -1}}, "x.age: Input should be greater than or equal to 0"),
        (Annotated[int, pydantic.Field(lt=3)], {"x": 3}, "x: Input should be less than 3"),
    ],
)
def test_a_script_can_catch_an_argument_that_does_not_fit_and_learn_why(pool, caplog, annotation, given, problem):
    code = "tools.f(args).catch((error) => `${error.name}: ${error.message}`)"
    message = pool.run("js", code, args=given, tools=taking(annotation)).value
    assert message.startswith(f"TypeError: tools.f was called wrongly: {problem}") and not caplog.records


@dataclasses.dataclass
class Sum:
    of: "Sum | Product | int"
    kind: Literal["sum"]


@dataclasses.dataclass
class Product:
    of: "Sum | Product | int"
    kind: Literal["product"]


def test_nested_unions_do_not_try_every_combination(pool):
    code = "let x = 1; for (let i = 0; i < 60; i++) x = {of: x, kind: 'product'}; await tools.f({x})"
    assert pool.run("js", code, tools=taking(Sum | Product)).check().value.count("Product(") == 60


def test_a_default_may_be_a_pydantic_field_and_a_given_schema_is_not_enforced(pool):
    def rows(limit: int = pydantic.Field(7, description="How many.")):
        return limit

    tools = {"checked": dataclasses.replace(Tool(rows), description="Rows."), "given": Tool(rows, input_schema={})}
    code = "[await tools.checked(), await tools.given({limit: 'a'}), await tools.checked({limit: 'a'}).catch(() => 0)]"
    assert pool.run("js", code, tools=tools).value == [7, "a", 0]
    assert "How many." in declared(pool, "js", tools)


def test_declaring_tools_does_not_import_pydantic():
    code = """if True:
        import sys, sandpool
        from sandpool.tools import arguments, declarations, toolset
        def f(a: list[int]) -> complex: ...
        print(declarations.declarations("python", toolset.Toolset({"f": sandpool.Tool(f)})), "pydantic" in sys.modules)
    """
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert shown == "class tools:\n    async def f(*, a: list[int]) -> Any: ... False\n"
