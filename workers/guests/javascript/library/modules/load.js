"use strict";
// Loads files as CommonJS, as JSON or as ES modules, and lets each kind use the others.
//
// QuickJS links and runs ES modules, once each of their requests has been answered with another module. For anything
// but an ES module, the answer is a synthetic module that exports just the names which that one request wants.
const { folderOf, toUrl, readSource, readJson } = require("./files.js");
const { resolve, scopeOf, failure, OWNERS_FOLDER } = require("./resolve.js");
const { Map, Set, SCRIPT_PATH, builtIn, makeRequire, requireCache, mainModule } = internals;
const { compileScript, compileModule, runCompiled, syntheticModule, answerRequest, moduleState, moduleNamespace } = internals;

// An error's line comes from the script's own frame, which ten frames inside a package would crowd out.
if (Error.stackTraceLimit === 10) Error.stackTraceLimit = 50;

const ES_SYNTAX = /^\s*(import\s*[\w{*"']|export\s)|\bimport\.meta\b/m;
const isPath = (resolved) => resolved[0] === "/";
const isJson = (path) => path.endsWith(".json");

// By path: an ES module as {handle, requests, meta, path, code, dependencies}, or {body} for CommonJS that has yet to run.
const compiledFiles = new Map();

function urlOf(specifier, from) {
  return builtIn(specifier) ? specifier.replace(/^(node:)?/, "node:") : toUrl(resolve(specifier, from, "import"));
}

function describeModule(file, path, code, main = false) {
  // Few modules use `import.meta`, and filling it in would be a good part of a small job's time.
  if (code.includes("meta")) {
    Object.assign(file.meta, { url: toUrl(path), filename: path, dirname: folderOf(path), main, resolve: (name) => urlOf(name, path) });
  }
  file.path = path;
  file.code = code;
  return file;
}

function compileCommonJs(code, path) {
  const wrapped = `(function (exports, require, module, __filename, __dirname) {${code.startsWith("#!") ? "//" : ""}${code}\n})`;
  return { body: runCompiled(compileScript(wrapped, path).handle) };
}

// As in Node, a file whose kind is not declared is an ES module if it does not compile as CommonJS.
function compileFile(path) {
  if (path.endsWith(".node")) throw failure("ERR_DLOPEN_FAILED", `${path} is native code, which cannot run here`);
  let code = readSource(path);
  if (/\.[cm]?ts$/.test(path)) code = require("../typescript/compile.js").stripTypes(code, path);
  const asEsModule = () => describeModule(compileModule(code, path), path, code);
  if (/\.c[jt]s$/.test(path)) return compileCommonJs(code, path);
  if (/\.m[jt]s$/.test(path) || scopeOf(path).manifest.type === "module") return asEsModule();
  try {
    return compileCommonJs(code, path);
  } catch (problem) {
    if (!(problem instanceof SyntaxError)) throw problem;
    try {
      return asEsModule();
    } catch (other) {
      throw ES_SYNTAX.test(code) ? other : problem;
    }
  }
}

function compiled(path) {
  if (!compiledFiles.has(path)) compiledFiles.set(path, compileFile(path));
  return compiledFiles.get(path);
}

// Returns the exports of what `resolve` gave. `from` is the path of the file that asks.
function exportsOf(path, from) {
  if (!isPath(path)) return builtIn(path);
  if (requireCache[path]) return requireCache[path].exports;
  const file = isJson(path) ? undefined : compiled(path);
  if (file?.requests) return requireEsModule(file);
  compiledFiles.delete(path); // A script that removes the module from `require.cache` wants the file read again.
  const parent = requireCache[from] ?? mainModule;
  const loading = { id: path, filename: path, path: folderOf(path), exports: {}, loaded: false };
  internals.define(loading, { parent, require: makeRequire(path) });
  requireCache[path] = loading;
  try {
    if (file) file.body.call(loading.exports, loading.exports, loading.require, loading, path, loading.path);
    else loading.exports = readJson(path);
    loading.loaded = true;
  } finally {
    if (!loading.loaded) delete requireCache[path];
  }
  return loading.exports;
}

const namespaces = new WeakMap();

// Returns what `import * as` gives for anything but an ES module. Getters are copied and not called, since some of
// Node's modules use them to load others.
function namespaceOf(exported) {
  const isObject = Object(exported) === exported;
  if (namespaces.has(exported)) return namespaces.get(exported);
  const namespace = { __proto__: null };
  for (const name of isObject && !Array.isArray(exported) ? Object.keys(exported) : []) {
    const { get, value } = Object.getOwnPropertyDescriptor(exported, name);
    if (name === "default") continue;
    if (get) Object.defineProperty(namespace, name, { enumerable: true, get: () => exported[name] });
    else namespace[name] = value;
  }
  namespace.default = exported;
  Object.freeze(Object.defineProperty(namespace, Symbol.toStringTag, { value: "Module" }));
  if (isObject) namespaces.set(exported, namespace);
  return namespace;
}

// An import statement runs in no frame of its own, so this adds one to an error, at the line that has the specifier.
function blameImport(problem, { path, filename = path, code }, specifier) {
  if (!(problem instanceof Error)) return problem;
  const at = Math.min(...[`"${specifier}"`, `'${specifier}'`].map((quoted) => code.indexOf(quoted)).filter((found) => found >= 0));
  if (at !== Infinity) Reflect.set(problem, "stack", `${problem.stack}    at ${filename}:${code.slice(0, at).split("\n").length}:1\n`);
  return problem;
}

function exportNamed(exported, name, specifier) {
  if (name === "*") return namespaceOf(exported);
  if (name === "default") return exported;
  if (name in Object(exported)) return exported[name];
  throw new SyntaxError(`The requested module '${specifier}' does not provide an export named '${name}'`);
}

function makeSynthetic(path, { specifier, names, exportsAll }, importer) {
  // To export all of a module's names, they must be known now, and so it runs ahead of its turn.
  if (exportsAll) names = [...names, ...Object.keys(namespaceOf(exportsOf(path, importer.path)))].filter((name) => name !== "*");
  if (names.length > 1) names = [...new Set(names)];
  const handle = syntheticModule(names, () => {
    try {
      const exported = exportsOf(path, importer.path);
      return names.map((name) => exportNamed(exported, name, specifier));
    } catch (problem) {
      throw blameImport(problem, importer, specifier);
    }
  });
  return { handle, dependencies: [] };
}

// Returns {path}, or the compiled file if it is an ES module.
function findImport(specifier, attributes, from) {
  const path = builtIn(specifier) ? specifier : resolve(specifier, from, "import");
  if (attributes?.type !== undefined && !(attributes.type === "json" && isJson(path))) {
    throw new TypeError(`'${specifier}' cannot be imported with the type "${attributes.type}"; read it with fs.readFileSync`);
  }
  const file = isPath(path) && !isJson(path) && !requireCache[path] && compiled(path);
  return file.requests ? file : { path };
}

// Scripts import the default of a package, such as js-yaml, whose newer versions have none. They get all its exports.
function wantsMissingDefault(file, { names }) {
  const isLoadedPackage = file.path.startsWith(`${OWNERS_FOLDER}/`) && moduleState(file.handle).finished;
  return isLoadedPackage && names.includes("default") && !("default" in moduleNamespace(file.handle));
}

function answerRequests(importer) {
  const dependencies = importer.requests.map((request) => {
    try {
      const found = findImport(request.specifier, request.attributes, importer.path);
      return found.requests && !wantsMissingDefault(found, request) ? found : makeSynthetic(found.path, request, importer);
    } catch (problem) {
      throw blameImport(problem, importer, request.specifier);
    }
  });
  if (importer.dependencies) return; // A module that ran ahead of its turn has required this one meanwhile.
  dependencies.forEach(({ handle }, index) => answerRequest(importer.handle, index, handle));
  importer.dependencies = dependencies;
}

// Answers every request below an ES module, and returns the states of those modules that have not finished running.
function prepare(root) {
  const states = [];
  const modules = new Set([root]);
  for (const each of modules) {
    const state = moduleState(each.handle);
    if (state.finished) continue;
    states.push(state);
    if (!each.dependencies) answerRequests(each);
    for (const dependency of each.dependencies) if (dependency.requests) modules.add(dependency);
  }
  return states;
}

function runNow(handle) {
  runCompiled(handle).catch(() => {}); // The error is thrown below, so it must not count as unhandled too.
  const { failed, result } = moduleState(handle);
  if (failed) throw result;
  return moduleNamespace(handle);
}

// Code that was compiled to CommonJS finds a default export only beside `__esModule`, so Node adds that.
function markAsEsModule({ handle, path }) {
  const marked = compileModule('export * from "it"; export {default} from "it"; export const __esModule = true', `${path}#marked`);
  answerRequest(marked.handle, 0, handle);
  return runNow(marked.handle);
}

function requireEsModule(file) {
  if ("required" in file) return file.required;
  const states = prepare(file);
  if (states.some(({ running }) => running)) {
    throw failure("ERR_REQUIRE_CYCLE_MODULE", `Cannot require() ES Module ${file.path} in a cycle; use import`);
  }
  if (states.some(({ awaits }) => awaits)) {
    throw failure("ERR_REQUIRE_ASYNC_MODULE", `Cannot require() ${file.path}, which has a top-level await; use await import()`);
  }
  const namespace = runNow(file.handle);
  if ("module.exports" in namespace) return (file.required = namespace["module.exports"]);
  return (file.required = "default" in namespace && !("__esModule" in namespace) ? markAsEsModule(file) : namespace);
}

const requireFrom = (from, specifier) => exportsOf(resolve(specifier, from, "require"), from);

async function importFrom(from, specifier, attributes) {
  // The module is found at once, while the stack still has the caller's line. It runs later, when no other is running.
  const found = findImport(specifier, attributes, from);
  if (found.requests) prepare(found);
  await undefined;
  if (!found.requests) {
    const exported = exportsOf(found.path, from);
    return isJson(found.path) ? { __proto__: null, default: exported } : namespaceOf(exported);
  }
  await runCompiled(found.handle);
  return moduleNamespace(found.handle);
}

// Runs a job's script that is an ES module, and returns a promise of its value. `filename` is its name in a stack.
async function runAsMain(script, code, filename) {
  describeModule(script, SCRIPT_PATH, code, !internals.isImported).filename = filename;
  prepare(script);
  let finished;
  try {
    finished = runCompiled(script.handle);
  } catch (problem) {
    // Only linking throws at once. Its message names the module that lacks an export.
    const at = script.dependencies.findIndex(({ path }) => problem.message.includes(`'${path}'`));
    throw at < 0 ? problem : blameImport(problem, script, script.requests[at].specifier);
  }
  await finished;
  return moduleState(script.handle).result;
}

module.exports = { resolve, requireFrom, importFrom, runAsMain };
