// Readies a compiled script for its calls. The worker starts each from the memory that this leaves.

const resolved = Promise.resolve.bind(Promise);

// Returns the function that `name` stands for: an export or, failing that, something that the script declared.
// `builtIn` is the global that had this name before the script ran, which is neither.
function findEntry(script, name, builtIn) {
  const { exports } = mainModule;
  const namespace = script.requests ? moduleNamespace(script.handle) : {};
  const exportOf = (holder) => attempt(() => (holder[name] === {}[name] ? undefined : holder[name]));
  const found = exportOf(namespace) ?? exportOf(exports);
  if (found !== undefined) return isFunction(found) && found === exports?.[name] ? found.bind(exports) : found;
  if (name === "default") return isFunction(exports) ? exports : undefined;
  endCell(script.handle); // This makes what a module declares global, as a plain script's declarations are.
  const declared = attempt(() => runCompiled(compileScript(name, "entry").handle));
  return declared === builtIn ? undefined : declared;
}

function missingEntry(script, name, found) {
  if (found !== undefined) return new TypeError(`the entry ${name} is not a function`);
  const exported = attempt(() => keys(script.requests ? moduleNamespace(script.handle) : mainModule.exports), []);
  const names = [...exported, ...keys(globalThis).filter((key) => isFunction(globalThis[key]))];
  const what = name === "default" ? "default export" : `top-level function or export called ${name}`;
  return new ReferenceError(`the script has no ${what}${names.length ? `; it has ${names.join(", ")}` : ""}`);
}

// Runs the top level as that of an imported module, and returns a function that calls the entry.
function loadEntry(script, code, filename, name) {
  const freeAtFirst = freeCalls;
  const builtIn = attempt(() => globalThis[name]);
  internals.isImported = true;
  define(globalThis.require, { main: undefined });
  settle(start(script, code, filename));
  internals.atExit?.(true);
  dropUnfinishedWork();
  freeCalls = freeAtFirst;
  const entry = findEntry(script, name, builtIn);
  if (!isFunction(entry)) throw missingEntry(script, name, entry);
  return () => {
    const value = settle(resolved(entry(...fromJson(get(SCRIPT)))));
    internals.atExit?.();
    putValue(value, false, true);
  };
}

// Returns the function that makes one call. Without an entry, that runs the whole script.
function prepare(script, code, filename, entry) {
  const call = entry ? loadEntry(script, code, filename, entry) : () => runScript(script, code, filename);
  timeOrigin = undefined;
  keepMemory(false);
  return call;
}
