// Compiles a job's script, starts it, and decides what its value is.

// Trying a script as TypeScript is slow enough that, for a longer one, a syntax error could turn into a timeout.
const MAX_GUESSED_CHARACTERS = 128 << 10;
const typeScript = () => fromLibrary("typescript/compile.js");

// Runs nothing. Returns {handle}, and for an ES module also {requests, meta}.
function compile(code, isTypeScript, filename) {
  if (code.startsWith("```")) throw new SyntaxError("the script's Markdown fence is not closed, or is one of several; send only the code");
  if (isTypeScript) return compileJob(typeScript().stripTypes(code, filename), filename);
  try {
    return compileJob(code, filename);
  } catch (problem) {
    if (!(problem instanceof SyntaxError) || code.length > MAX_GUESSED_CHARACTERS) throw problem;
    return typeScript().retryAsTypeScript(code, filename, compileJob, problem);
  }
}

// Returns a promise of the script's last expression, or of what it returns.
function start(script, code, filename) {
  if (!script.requests) return runCompiled(script.handle);
  return moduleLoader().runAsMain(script, code, filename);
}

const isFunction = (value) => typeof value === "function";
const holds = (object, test) => typeof object === "object" && object !== null && keys(object).some((key) => test(object[key]));
const sourceOf = method(Function.prototype.toString);
// A script that asks whether it is the main module has made its own call, which must not be repeated.
const ASKS_IF_MAIN = /require\.main|module\.parent|import\.meta\.main|process\.argv\[1\]/;

// Returns the default export of a script that has run. To Node, that of a plain script is its `module.exports`.
function defaultExport(script) {
  if (mainModule.exports !== firstExports) return mainModule.exports;
  // Reading it throws if the script returned before it came to that statement.
  return script.requests && attempt(() => moduleNamespace(script.handle).default);
}

// Whether a script's last expression was an assignment such as `module.exports = {parse}` or `exports.parse = parse`.
function isExported(last) {
  if (last === mainModule.exports) return last !== firstExports;
  return isFunction(last) && holds(mainModule.exports, (item) => item === last);
}

// Returns the value of a script whose last expression gave `last`. If it has no other, that comes from its default
// export, unless this only offers functions or a class to others.
function chooseValue(script, code, last) {
  if (last !== undefined && !isExported(last)) return last;
  const exported = defaultExport(script);
  if (exported === undefined || holds(exported, isFunction)) return undefined;
  if (last === exported && !isFunction(last)) return last;
  if (hasPrinted()) return undefined;
  if (isFunction(exported) && (ASKS_IF_MAIN.test(code) || /^class\b/.test(sourceOf(exported)))) return undefined;
  return settle((async () => (isFunction(exported) ? exported() : exported))());
}
