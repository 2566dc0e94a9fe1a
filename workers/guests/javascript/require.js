// Gives a script `require`.

// Returns the exports of one of Node's modules, or undefined if the library lacks it.
function builtIn(specifier) {
  const name = `node/${specifier.replace(/^node:/, "")}.js`;
  if (name.startsWith("node/internal/") || !(loadedModules.has(name) || libraryModule(name))) return undefined;
  return fromLibrary(name);
}

define(globalThis, {
  require(specifier) {
    const exports = builtIn(`${specifier}`);
    if (exports === undefined) throw new Error(`Cannot find module '${specifier}'`);
    return exports;
  },
});
