"""The package that turns TypeScript into JavaScript. The parts of it that are used depend on no other."""

from engine_build.library import Group
from engine_build.packages import Files, Package

_SUCRASE = Package("npm", "sucrase@3.35.1", "fa555afbe97fb4f4866084a8838cb66ff520aa1adcd211269b2708afda4bc9bf")
# These serve other languages and older engines, and would only add to the time that it takes to load.
_UNUSED = (
    "parser/plugins/flow",
    "parser/plugins/jsx/index",
    "transformers/CJSImportTransformer",
    "transformers/FlowTransformer",
    "transformers/JestHoistTransformer",
    "transformers/JSXTransformer",
    "transformers/NumericSeparatorTransformer",
    "transformers/OptionalCatchBindingTransformer",
    "transformers/OptionalChainingNullishTransformer",
    "transformers/ReactDisplayNameTransformer",
    "transformers/ReactHotLoaderTransformer",
)
# This loop alone would take longer than all the rest of the loading.
_SLOW_LOOP = b"for (let i = 128; i < 65536; i++) {\n  IS_IDENTIFIER_CHAR[i] = 1;\n}"


def _replace(packages: dict[str, Files]) -> Files:
    path = "dist/esm/parser/util/identifier.js"
    if _SLOW_LOOP not in (source := packages["sucrase"][path]):
        raise ValueError(f"sucrase's {path} no longer holds the loop that is to be replaced")
    emptied = {f"sucrase/dist/esm/{name}.js": b"" for name in _UNUSED}
    return emptied | {f"sucrase/{path}": source.replace(_SLOW_LOOP, b"IS_IDENTIFIER_CHAR.fill(1, 128);")}


GROUP = Group([_SUCRASE], replace=_replace)
