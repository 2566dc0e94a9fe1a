// Runs the script until nothing is left to wait for, then reports its value or its error.

const then = method(Promise.prototype.then);
const forgotten = new Map(); // rejected promises that nothing handles yet
const onRejection = (promise, reason, handled) => void (handled ? forgotten.delete(promise) : forgotten.set(promise, reason));

function start(code) {
  if (code.startsWith("```")) throw new SyntaxError("the script is inside a Markdown fence; send only the code");
  return evaluate(code);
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
  internals.atExit?.();
  return value;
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
    report({ unfit: described.reason === "stack_overflow" ? "it is nested too deeply" : textOf(() => problem?.message, MAX_TEXT) });
  }
}

return { run, onRejection };
