// What a script is given: sources, output and timers.

const [SCRIPT, CONTEXT, REPLIES, FIRST_SOURCE] = [0, 1, 2, 5];
const [TOOL_CALL, STDOUT, STDERR, VALUE, REPORT] = [0, 1, 2, 3, 5];
let aliases = [];

function readText(alias = "input") {
  const index = aliases.indexOf(alias);
  if (index >= 0) return get(FIRST_SOURCE + index);
  const known = aliases.length ? `the sources are ${aliases.join(", ")}` : "this job has none";
  throw new ReferenceError(`there is no source called ${inspect(alias, [])}; ${known}`);
}

// A byte order mark says how a file was saved. It is no part of the first line, or of a JSON document.
const withoutMark = (text) => (text[0] === "\ufeff" ? text.slice(1) : text);

function readLines(alias) {
  const text = withoutMark(readText(alias));
  const lines = (text.includes("\r") ? text.replaceAll("\r\n", "\n") : text).split("\n");
  if (lines[lines.length - 1] === "") lines.pop();
  return lines;
}

function readJson(alias = "input") {
  const text = withoutMark(readText(alias));
  try {
    return parse(text);
  } catch (problem) {
    // QuickJS gives the place in the JSON as the first frame of the stack, and only sometimes in the message too.
    const place = problem instanceof SyntaxError && /^\s*at <input>:(\d+):(\d+)/.exec(problem.stack);
    if (!place) throw problem;
    const cause = text.trim() ? problem.message.replace(/ in JSON at position .*/, "") : "it is empty";
    const advice = cause.includes("data at the end") ? "; for one value a line, use readLines and JSON.parse" : "";
    throw new SyntaxError(`the source ${alias} is not JSON at line ${place[1]}, column ${place[2]}: ${cause}${advice}`);
  }
}

const writeText = (text) => put(STDOUT, typeof text === "string" ? text : show(text));

// QuickJS's own `performance` counts from the setup. This one counts from the start of the job.
const wallClock = Date.now;
let timeOrigin;
globalThis.performance = {
  now: () => clock(),
  get timeOrigin() { return (timeOrigin ??= wallClock() - clock()); },
};

// Timers in the order in which they are due; equal ones keep the order in which they were set.
const timers = [];
const liveTimers = new Set();
let lastTimer = 0;

function schedule(timer) {
  timer.due = clock() + timer.delay;
  let [low, high] = [0, timers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timers[middle].due <= timer.due) low = middle + 1;
    else high = middle;
  }
  timers.splice(low, 0, timer);
}

const timerSetter = (repeats) => (callback, delay, ...values) => {
  if (typeof callback !== "function") throw new TypeError("a timer needs a function to call");
  liveTimers.add(++lastTimer);
  schedule({ id: lastTimer, callback, values, repeats, delay: delay > 0 ? Number(delay) : 0 });
  return lastTimer;
};
const [setTimeout, setInterval] = [timerSetter(false), timerSetter(true)];
const setImmediate = (callback, ...values) => setTimeout(callback, 0, ...values);
const clearTimeout = (id) => void liveTimers.delete(id);

// Calls a function as soon as there are no microtasks left, ahead of every timer.
function beforeTimers(callback) {
  liveTimers.add(++lastTimer);
  timers.unshift({ id: lastTimer, callback, values: [], repeats: false, delay: 0, due: -Infinity });
}

let lastCell; // what it was given

function loadContext() {
  // Only the args and what follows them can hold a long number. Most jobs have none, and are spared the search for one.
  const text = get(CONTEXT);
  const context = text.endsWith("{}}") ? parse(text) : fromJson(text);
  aliases = context.aliases;
  // An earlier cell may have taken either name for a variable of its own, which must last.
  if (!lastCell || globalThis.sources === lastCell.sources) globalThis.sources = context.sources;
  if (!lastCell || globalThis.args === lastCell.args) globalThis.args = context.args;
  if (context.cell) lastCell = { sources: context.sources, args: context.args };
  freeCalls = context.maxConcurrentCalls;
  if (context.tools.length || toolNames.length) offerTools(context);
  return context;
}

define(globalThis, {
  readText, readLines, readJson, writeText, tools, args: null, sources: null,
  setTimeout, setInterval, setImmediate, clearTimeout, clearInterval: clearTimeout, clearImmediate: clearTimeout,
});
define(uniform, { name: "random" });
define(Math, { random: uniform });
