// Gives a script `require`, `module` and `import()`. Node's own modules are found here, and all others by the code in
// library/modules/, which a script that needs only the first kind never loads.

const SCRIPT_PATH = "/sandbox/script.js";
const BUILT_IN_NAME = /^(?:node:)?(?!internal\/|packages\/)([a-z_]+(?:\/[a-z]+)?)$/;
const moduleLoader = () => fromLibrary("modules/load.js");

// Returns the exports of one of Node's modules, or undefined if the library lacks it.
function builtIn(specifier) {
  const name = BUILT_IN_NAME.exec(specifier)?.[1];
  if (name === "module") return fromLibrary("modules/node-module.js");
  return name && findInLibrary(`node/${name}.js`);
}

// Only code from a file has a path for its name. The rest is the script, or was made by `eval`.
const pathOfCode = (filename) => (filename?.[0] === "/" ? filename : SCRIPT_PATH);

function checkSpecifier(specifier) {
  if (typeof specifier !== "string" || !specifier) throw new TypeError("the name of a module must be a string that is not empty");
}

const requireCache = { __proto__: null };
const mainModule = { id: ".", filename: SCRIPT_PATH, path: "/sandbox", exports: {}, loaded: false, parent: null };

// Makes the `require` of one file. The global one has no file, since ES modules in any folder may call it too.
function makeRequire(path) {
  function require(specifier) {
    checkSpecifier(specifier);
    return builtIn(specifier) ?? moduleLoader().requireFrom(path ?? pathOfCode(callerFile()), specifier);
  }
  function resolve(specifier) {
    checkSpecifier(specifier);
    return builtIn(specifier) ? specifier : moduleLoader().resolve(specifier, path ?? pathOfCode(callerFile()), "require");
  }
  define(require, { resolve, cache: requireCache, main: mainModule });
  return require;
}

define(mainModule, { require: makeRequire(SCRIPT_PATH) });
define(globalThis, { require: makeRequire() });

// QuickJS calls this for `import()`.
const importer = (filename, specifier, attributes) => moduleLoader().importFrom(pathOfCode(filename), specifier, attributes);

// A script can use these names, but `typeof` and `globalThis` do not show them. See the patch "hidden-globals".
// CommonJS files have their own, but an ES module in a file comes here too, and must not be given the script's.
const firstExports = mainModule.exports;
const hiddenGlobals = {
  get module() { return onlyInScript(callerFile(), "module", mainModule); },
  get exports() { return onlyInScript(callerFile(), "exports", firstExports); },
  get __filename() { return pathOfCode(callerFile()); },
  get __dirname() { return pathOfCode(callerFile()).replace(/\/[^/]*$/, ""); },
};

function onlyInScript(filename, name, value) {
  if (filename?.[0] === "/") throw new ReferenceError(`${name} is not defined in ES module scope; use export`);
  return value;
}

Object.assign(internals, { Map, Set, SCRIPT_PATH, builtIn, makeRequire, requireCache, mainModule });
Object.assign(internals, { compileScript, compileModule, runCompiled, syntheticModule, answerRequest, moduleState, moduleNamespace });
