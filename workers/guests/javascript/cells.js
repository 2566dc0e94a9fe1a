// What a cell of a session needs besides what any job does.

const MAX_REPR = 4000;

// Gives the cell its variables, and takes from it the exports of the cells before it.
function startCell({ variables = {} }) {
  beginCell();
  mainModule.exports = firstExports;
  missingTool = undefined;
  for (const name of keys(variables)) {
    forgetGlobal(name);
    defineProperty(globalThis, name, { value: variables[name], writable: true, enumerable: true, configurable: true });
  }
}

// A cell that throws may leave timers and tool calls behind. They end with it, as they would with a job.
function dropUnfinishedWork() {
  timers.length = unsent.length = 0;
  liveTimers.clear();
  unanswered.clear();
  forgotten.clear();
  converted = undefined;
  internals.afterCell?.();
}

function finishCell(script) {
  endCell(script?.handle);
  dropUnfinishedWork();
}

// Returns a value that has no JSON form, or is too large, as Node's REPL would show it.
const reprOf = (value) => textOf(() => builtIn("util").inspect(value), MAX_REPR);
