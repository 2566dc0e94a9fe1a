// Runs the script until nothing is left to wait for, then reports its value or its error.

const AsyncFunction = (async () => {}).constructor;
const then = method(Promise.prototype.then);
const forgotten = new Map(); // rejected promises that nothing handles yet
const onRejection = (promise, reason, handled) => void (handled ? forgotten.delete(promise) : forgotten.set(promise, reason));

function compiles(body) {
  try {
    return Boolean(new AsyncFunction(body));
  } catch {
    return false;
  }
}

// Spaces, semicolons and comments up to the end. Each part can match in only one way, so this never backtracks far.
const NOTHING_MORE = String.raw`(?:[\s;]|\/\/.*(?!.)|\/\*(?:[^*]|\*(?!\/))*\*\/)*$`;
const [LAST_SEMICOLON, LAST_BRACE] = [new RegExp(`;${NOTHING_MORE}`), new RegExp(`\\}${NOTHING_MORE}`)];
const FIRST_COMMENTS = /^(?:\s|\/\/.*(?!.)|\/\*(?:[^*]|\*(?!\/))*\*\/)*/;
const OBJECT_START = /(?<=^|;|(?<![,[(:=]\s*)\n)[ \t]*\{\s*(\.\.\.|["'][^\n]*?["']\s*:|[\w$]+\s*[:,}]|\/[/*])/g;

// The script's statements and its last expression, if it can be cut into those at `at`. The engine's own parser decides.
let patience = 4e6; // characters, since each try parses the rest of the script again
function cut(code, at) {
  if ((patience -= code.length - at) < 0) return null;
  const [before, rest] = [code.slice(0, at), code.slice(at)];
  const last = [rest, rest.replace(LAST_SEMICOLON, "")].find((text) => compiles(`return (${text}\n)`));
  if (last === undefined || !compiles(before) || compiles(`${before} @`)) return null; // the third: inside a comment
  const start = last.replace(FIRST_COMMENTS, "");
  const continuesAbove = /^[([`+\-/]/.test(start) && compiles(`${before}\n* 0`);
  return continuesAbove || /^((async\s+)?function\b|class\b|let\b|\{\s*\})/.test(start) ? null : [before, last];
}

// A script that uses `return` has to become a function, where the last expression is no longer the value.
function returningLastExpression(code) {
  for (const found of Array.from(code.matchAll(/[;}\n]/g)).slice(-2000).reverse()) {
    const parts = cut(code, found.index + 1);
    if (parts) return `${parts[0]};return (${parts[1]}\n)`;
  }
  return code;
}

// A last statement that looks like an object is meant as one, though JavaScript would take it for a block.
function withLastObjectAsValue(code) {
  if (!code.includes("}") || !LAST_BRACE.test(code.slice(-2000))) return code;
  for (const found of Array.from(code.matchAll(OBJECT_START)).slice(-2000).reverse()) {
    const parts = cut(code, found.index);
    if (parts) return `${parts[0]};(${parts[1]}\n)`;
  }
  return code;
}

function start(code) {
  if (code.startsWith("```")) throw new SyntaxError("the script is inside a Markdown fence; send only the code");
  code = withLastObjectAsValue(code);
  try {
    return evaluate(code);
  } catch (problem) {
    if (!(problem instanceof SyntaxError && problem.message.includes("return not in a function"))) throw problem;
    return evaluate(`(async () => {${returningLastExpression(code.replace(/^#!/, "//"))}\n})()`);
  }
}

// Waits for one timer or some tool replies. False if there is nothing to wait for.
function advance() {
  while (timers.length && !liveTimers.has(timers[0].id)) timers.shift();
  if (!timers.length && !unanswered.size) return false;
  const delay = timers.length ? Math.max(0, timers[0].due - clock()) : -1;
  if ((delay || unanswered.size) && wait(delay)) settleCalls();
  else {
    const timer = timers.shift();
    if (timer.repeats) schedule(timer);
    else liveTimers.delete(timer.id);
    timer.callback.apply(undefined, timer.values);
  }
  return true;
}

function finish(promise) {
  let settled = false;
  let value;
  // A rejection passes down this chain to a promise that nothing handles, and so ends the loop below.
  then(then(promise, (completion) => completion.value), (result) => {
    settled = true;
    value = result;
  });
  do {
    drain();
    if (forgotten.size) throw forgotten.values().next().value;
  } while (advance());
  if (!settled) throw new Stuck();
  return value;
}

class Stuck {}

const ABSENT = /^(require|module|process|fetch|Buffer|Intl|URL|URLSearchParams|crypto) is not defined|^could not load module/;
const GUESSED = /^(input|data|text|print|stdin|read\w+) is not defined/;
function advice(type, message) {
  if (ABSENT.test(message) || (type === "SyntaxError" && /^\s*(import|export)\s/m.test(get(SCRIPT)))) {
    return "; there are no modules, files, network, Intl or Node APIs here: read data with readText";
  }
  const name = /^(\w+) is not defined/.exec(message)?.[1];
  if (toolNames.includes(name)) return `; call it as await tools.${name}(...)`;
  if (GUESSED.test(message)) return "; read a source with readText, readLines or readJson, and write with console.log";
  if (missingTool === undefined || !message.includes("not a function")) return "";
  return `; there is no tool called ${missingTool} (${toolNames.length ? `the tools are ${toolNames.join(", ")}` : "this job has none"})`;
}

function describe(problem, reason) {
  if (problem instanceof Stuck) return { reason, message: "the script awaits a promise that nothing will ever settle" };
  if (!(problem instanceof Error)) return { reason, message: `uncaught exception: ${show(problem).slice(0, 2000)}` };
  const type = `${problem.name}`.slice(0, 100);
  const text = `${problem.message}`.slice(0, 2000);
  if (type === "InternalError" && text.includes("out of memory")) reason = "memory_limit";
  if (/^(Range|Internal|Syntax)Error$/.test(type) && /call stack size|stack overflow/.test(text)) reason = "stack_overflow";
  const frames = `${problem.stack}`.split("\n").filter((frame) => /[ (]script\.js:\d/.test(frame)).slice(0, 10);
  const line = frames.length ? Number(/script\.js:(\d+)/.exec(frames[0])[1]) : undefined;
  const trace = frames.length > 1 ? "\n" + frames.join("\n").slice(0, 2000) : "";
  return { reason, type, line, message: `${type}: ${text}${line ? ` (script.js:${line})` : ""}${advice(type, text)}${trace}` };
}

function report(fields) {
  put(REPORT, stringify({ __proto__: null, ...fields }, (key, value) => (typeof value === "string" ? wellFormed(value) : value)));
}

function run() {
  let reason = "script_error";
  let value;
  try {
    loadContext();
    const code = get(SCRIPT);
    reason = "syntax_error";
    const promise = start(code);
    reason = "script_error";
    value = finish(promise);
  } catch (problem) {
    return report(describe(problem, reason));
  }
  try {
    if (value !== undefined) put(VALUE, toJson(value) ?? "null");
  } catch (problem) {
    const described = describe(problem, reason);
    if (described.reason === "memory_limit") return report(described);
    report({ unfit: described.reason === "stack_overflow" ? "it is nested too deeply" : `${problem?.message}`.slice(0, 2000) });
  }
}

return { run, onRejection };
