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
# Changes to a file, each as the old text and the new.
_EDITS = {
    # This loop alone would take longer than all the rest of the loading.
    "parser/util/identifier": (
        b"for (let i = 128; i < 65536; i++) {\n  IS_IDENTIFIER_CHAR[i] = 1;\n}",
        b"IS_IDENTIFIER_CHAR.fill(1, 128);",
    ),
    # A type may follow any item of a list, in case the list turns out to be an arrow function's parameters. Those are
    # then parsed again, so a token that keeps this mark is a mistake in the script.
    "parser/traverser/expression": (
        b"    typedParseParenItem();",
        b"const n = state.tokens.length; typedParseParenItem(); if (state.tokens[n]) state.tokens[n].isStray = true;",
    ),
}


def _replace(packages: dict[str, Files]) -> Files:
    replaced = dict.fromkeys(_UNUSED, b"")
    for name, (old, new) in _EDITS.items():
        if old not in (source := packages["sucrase"][f"dist/esm/{name}.js"]):
            raise ValueError(f"sucrase's {name}.js no longer holds {old!r}")
        replaced[name] = source.replace(old, new)
    return {f"sucrase/dist/esm/{name}.js": content for name, content in replaced.items()}


GROUP = Group([_SUCRASE], replace=_replace)
