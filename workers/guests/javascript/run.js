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

function putValue(value) {
  try {
    if (value !== undefined) put(VALUE, (hasPrinted() ? toJson(value) : toJsonWithCollections(value)) ?? "null");
  } catch (problem) {
    const described = describe(problem, "script_error");
    if (described.reason === "memory_limit") return report(described);
    report({ unfit: described.reason === "stack_overflow" ? "it is nested too deeply" : textOf(() => problem?.message, MAX_TEXT) });
  }
}

// Leaves the engine with the owner's packages in it, and with nothing that belongs to this one job.
function loadPackages() {
  // A timer that repeats would never let the loading end.
  const stopIntervals = () => timers.forEach((timer) => timer.repeats && clearTimeout(timer.id));
  settle(then(fromLibrary("modules/packages.js").load(globalThis.args), stopIntervals));
  timeOrigin = undefined;
}

// Returns true if the engine's memory is to be kept, for other jobs to start from.
function run() {
  let reason = "script_error";
  try {
    const flags = loadContext();
    if (flags.includes("--load-packages")) {
      loadPackages();
      return true;
    }
    const code = get(SCRIPT);
    const isTypeScript = flags.includes("--typescript");
    reason = "syntax_error";
    const script = compile(code, isTypeScript);
    reason = "script_error";
    const value = chooseValue(script, code, settle(start(script, code, isTypeScript)));
    internals.atExit?.();
    putValue(value);
  } catch (problem) {
    report(describe(problem, reason));
  }
  return false;
}

return { run, onRejection, importer, hiddenGlobals };
