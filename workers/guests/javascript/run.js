// Runs the script until nothing is left to wait for, then reports its value or its error.

const then = method(Promise.prototype.then);
const forgotten = new Map(); // rejected promises that nothing handles yet
const onRejection = (promise, reason, handled) => void (handled ? forgotten.delete(promise) : forgotten.set(promise, reason));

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

// Returns the value of a promise, once there is nothing left to wait for.
function settle(promise) {
  let settled = false;
  let value;
  // A rejection passes on to a promise that nothing handles, and so ends the loop below.
  then(promise, (result) => {
    settled = true;
    value = result;
  });
  do {
    drain();
    if (forgotten.size) throw forgotten.values().next().value;
  } while (advance());
  if (!settled) throw STUCK;
  return value;
}

function report(fields) {
  put(REPORT, stringify({ __proto__: null, ...fields }, (key, value) => (typeof value === "string" ? wellFormed(value) : value)));
}

function putValue(value, isCell, isResult) {
  if (value === undefined) return;
  try {
    const json = (!isResult && hasPrinted() ? toJson(value) : toJsonWithCollections(value)) ?? "null";
    put(VALUE, json);
    // Only the coordinator knows whether it was too large.
    if (isCell && json.length > MAX_REPR) report({ repr: cut(json, MAX_REPR) });
  } catch (problem) {
    const described = describe(problem, "script_error");
    if (described.reason === "memory_limit") return report(described);
    const unfit = described.reason === "stack_overflow" ? "it is nested too deeply" : textOf(() => problem?.message, MAX_TEXT);
    report({ unfit, repr: isCell ? reprOf(value) : undefined });
  }
}

// Leaves the engine with the owner's packages in it, and with nothing that belongs to this one job.
function loadPackages() {
  // A timer that repeats would never let the loading end.
  const stopIntervals = () => timers.forEach((timer) => timer.repeats && clearTimeout(timer.id));
  settle(then(fromLibrary("modules/packages.js").load(globalThis.args), stopIntervals));
  timeOrigin = undefined;
  keepMemory(true);
}

function runScript(script, code, filename, cell) {
  const value = chooseValue(script, code, settle(start(script, code, filename)));
  internals.atExit?.(cell);
  putValue(value, cell);
}

let callPrepared; // Once a script has been prepared, each job is a call of this.
let finishThisCell;
const afterUnwinding = () => finishThisCell?.(); // A tool has finished the script, so `run` did not get to its end.

function run() {
  let reason = "script_error";
  let cell, script;
  try {
    if (callPrepared) return callPrepared();
    const context = loadContext();
    if (context.flags.includes("--load-packages")) return loadPackages();
    if ((cell = context.cell)) {
      finishThisCell = () => finishCell(script);
      startCell(context);
    }
    const code = get(SCRIPT);
    const isTypeScript = context.flags.includes("--typescript");
    const filename = cell ? `cell ${cell}` : isTypeScript ? "script.ts" : "script.js";
    reason = "syntax_error";
    script = compile(code, isTypeScript, filename);
    reason = "script_error";
    if (!context.goal) runScript(script, code, filename, cell);
    else if (context.goal === "prepare") callPrepared = prepare(script, code, filename, context.entry);
  } catch (problem) {
    report(describe(problem, reason));
  }
  if (cell) finishCell(script);
}

return { run, afterUnwinding, onRejection, importer, hiddenGlobals };
