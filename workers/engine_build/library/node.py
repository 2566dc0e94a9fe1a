"""The packages behind Node's modules and the web's globals.

Most are bundled into the module that imports them. The rest are taken file by file, into node/internal/packages,
because they must be kept from a global that a script may have declared for itself, or from a stand-in for browsers.
"""

import posixpath
import re

from engine_build.library import Group
from engine_build.packages import Files, Package

_PINS = {
    "@exodus/bytes@1.16.0": "bc5282c79f68d01e1516385aee4ffbe6ba955f023e685f3cf2fd3ffcb00c8841",
    "@pkgjs/parseargs@0.11.0": "56b159ed7f5c2bc0df8516522fdea4966cb8708a017fbfa3e148cd9fc3367425",
    "balanced-match@4.0.4": "9025508d9125eee531bbc49ce3ae560183975ad595f058c378bd56af4152fb16",
    "base64-js@1.5.1": "b1b7a945b52685269083425216d6597e33d97bf21699d656e92fdb3eb5210a85",
    "brace-expansion@5.1.6": "b48af9ac230f8fc465a12e6d71dc825fad1816d006e8bddbb324d96b80ec85d5",
    "buffer@6.0.3": "555b6f49224afcf6b2c5a9aea7cd34a7f443f395b10532bc5580022d57aa51f5",
    "core-js-pure@3.51.0": "58e146de212fdaacdb1551fd1e0e0bdfda767cdefeff2cec91deadb79754ff04",
    "events@3.3.0": "2c30dd630b58299bdfaac8688f763c6f312d29779c500b1e3701a1d4fb3b534b",
    "ieee754@1.2.1": "8ef14b9b397e339db89db97881fb714f49319d8f0eb1275901f45567b28f9dac",
    "minimatch@10.2.6": "5a3d2c8074a28229665727e47b8a1090941856a7962905efe05d20d3760355f8",
    "node-inspect-extracted@3.3.3": "58d99dd106a40eabba7e0f7678afeebf2953abbe23d5958eec53195a6d613760",
    "pako@2.2.0": "62510b5d8ce95dd70942540dd5e9360dcd5b475a5cfe525be27b26d2908a2d64",
    "path-browserify@1.0.1": "74ad6965c6f8cb61d17b1798d48095c3238eca5707b517640a12150f17b8f93d",
    "readable-stream@4.8.0": "318f45395a1e1f4dab40782dbbd81ec07029b5d5c9afbbf9620c6129e95a67df",
    "unenv@2.0.0-rc.24": "5f9ff24d9a07010f7d2cd33f029841449d0837f85a22b4cd4e02347ce6bce735",
}

# The file at which each package starts. All that it requires is taken too.
_ENTRIES = {
    "core-js-pure": "web/url.js",
    "node-inspect-extracted": "dist/inspect.js",
    "readable-stream": "lib/stream.js",
}
# Our own modules, by the name of what they replace.
_SUBSTITUTES = {
    "abort-controller": "node/internal/abort.js",
    "buffer": "node/buffer.js",
    "events": "node/events.js",
    "process/": "node/process.js",
    "string_decoder/": "node/string_decoder.js",
    "node/internal/packages/core-js-pure/internals/global-this.js": "node/internal/bare-global.js",
    "node/internal/packages/core-js-pure/internals/url-constructor-detection.js": "node/internal/has-native-url.js",
}
# Changes to a file, each as the old text and the new.
_EDITS = {
    "node/internal/packages/node-inspect-extracted/dist/inspect.js": [
        ("t.exports=URL}", "t.exports=class{}}"),  # Inspecting any object would load URL. Ours inspects itself.
        ('"Atomics",', ""),  # This engine has no threads.
        # This engine's stacks lack the first line, which has the error's name and message.
        ("return n;t.seen.push(e)", 'return n.startsWith("    at ")?`${M(e)}\\n${n.trimEnd()}`:n;t.seen.push(e)'),
        # The package cannot see into a promise or an iterator, and would call each pending or empty.
        ('"<pending>"', '"<state unknown>"'),
        ("previewEntries:t=>[[],", 'previewEntries:t=>[["<items unknown>"],'),
    ],
    "node/internal/packages/readable-stream/lib/internal/streams/state.js": [
        ("Bytes = 16 * 1024", "Bytes = 64 * 1024"),  # Node has since raised this default.
    ],
}
_REQUIRE = re.compile(r"\brequire\('([^']+)'\)")


def _take(package: str, files: Files, path: str, taken: Files) -> str:
    """Adds a file to `taken`, with those that it requires, and returns its name in the library."""
    name = f"node/internal/packages/{package}/{path}"
    if name in _SUBSTITUTES or name in taken:
        return _SUBSTITUTES.get(name, name)
    taken[name] = b""  # Some files require each other.

    def resolve(call: re.Match[str]) -> str:
        if not call[1].startswith("."):
            return f"require('{_SUBSTITUTES[call[1]]}')"
        wanted = posixpath.normpath(posixpath.join(posixpath.dirname(path), call[1])).removesuffix(".js") + ".js"
        return f"require('{_take(package, files, wanted, taken)}')"

    source = files[path].decode()
    for old, new in _EDITS.get(name, []):
        if old not in source:
            raise ValueError(f"{name} no longer holds {old!r}")
        source = source.replace(old, new)
    taken[name] = _REQUIRE.sub(resolve, source).encode()
    return name


def _generate(packages: dict[str, Files]) -> Files:
    taken: Files = {}
    for package, entry in _ENTRIES.items():
        _take(package, packages[package], entry, taken)
    return taken


def _replace(packages: dict[str, Files]) -> Files:
    """Keeps the decoders of other encodings from building on the globals, one of which is built on them."""
    platform = packages["@exodus/bytes"]["fallback/platform.native.js"]
    return {"@exodus/bytes/fallback/platform.native.js": b"const globalThis = {};\n" + platform}


GROUP = Group([Package("npm", spec, sha256) for spec, sha256 in _PINS.items()], _generate, _replace)
