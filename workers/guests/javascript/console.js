// The console. It is Node's, but for how values are shown (format.js), and for table and trace, which only log.

// This is `put` itself outside a group, so that a script which uses no groups pays nothing for them.
let putLine = put;
let indentation = "";
const putIndented = (channel, text) => put(channel, indentation + text.replaceAll("\n", "\n" + indentation), true);

function setIndentation(spaces) {
  indentation = spaces;
  putLine = spaces ? putIndented : put;
}

// One string is the usual case, and a loop of them is a third faster for passing straight through.
const logger = (channel) => (...values) =>
  putLine(channel, values.length === 1 && typeof values[0] === "string" ? values[0] : showAll(values), true);
const [log, error] = [logger(STDOUT), logger(STDERR)];
const warnOfMisuse = (message) => put(STDERR, `Warning: ${message}`, true);

function group(...values) {
  if (values.length) log(...values);
  setIndentation(indentation + "  ");
}

const counts = new Map();
const startTimes = new Map();

function formatDuration(milliseconds) {
  if (milliseconds < 1000) return `${Number(milliseconds.toFixed(3))}ms`;
  if (milliseconds < 60_000) return `${(milliseconds / 1000).toFixed(3)}s`;
  const [hours, minutes, seconds] = new Date(Math.round(milliseconds)).toISOString().slice(11, -1).split(":");
  if (hours === "00") return `${Number(minutes)}:${seconds} (m:ss.mmm)`;
  return `${Number(hours)}:${minutes}:${seconds} (h:mm:ss.mmm)`;
}

function logElapsed(caller, label, values) {
  if (startTimes.has(label)) log("%s: %s", label, formatDuration(clock() - startTimes.get(label)), ...values);
  else warnOfMisuse(`No such label '${label}' for console.${caller}()`);
}

const console = {
  log,
  info: log,
  debug: log,
  dirxml: log,
  dir: (value) => log(value),
  table: (value) => log(value),
  error,
  warn: error,
  trace: error,
  assert: (holds, ...values) => (holds ? undefined : error("Assertion failed" + (values.length ? ":" : ""), ...values)),

  group,
  groupCollapsed: group,
  groupEnd: () => setIndentation(indentation.slice(2)),

  count(label = "default") {
    const name = `${label}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    log(`${name}: ${counts.get(name)}`);
  },
  countReset(label = "default") {
    if (!counts.delete(label)) warnOfMisuse(`Count for '${label}' does not exist`);
  },

  time(label = "default") {
    if (startTimes.has(`${label}`)) warnOfMisuse(`Label '${label}' already exists for console.time()`);
    else startTimes.set(`${label}`, clock());
  },
  timeLog: (label = "default", ...values) => logElapsed("timeLog", `${label}`, values),
  timeEnd(label = "default") {
    logElapsed("timeEnd", `${label}`, []);
    startTimes.delete(`${label}`);
  },

  // In Node too these do nothing, unless there is a terminal or a debugger.
  clear() {},
  profile() {},
  profileEnd() {},
  timeStamp() {},
};

define(globalThis, { console });
