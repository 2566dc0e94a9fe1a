// `await tools.name(...)`, and functions under bare names: calls to the owner's own code.

// Calls beyond the job's concurrency limit wait here, in the script's own bounded memory.
const unanswered = new Map();
const unsent = [];
let lastCall = 0;
let freeCalls = 0;
let toolNames = [];
let offered = { __proto__: null }; // The same names, as keys.
let missingTool;

function sendCalls() {
  for (; freeCalls > 0 && unsent.length; freeCalls--) put(TOOL_CALL, unsent.shift());
}

function startCall(name, values, resolve, reject) {
  if (!offered[name]) throw new TypeError(`the tool ${name} was an earlier cell's, and this cell does not have it`);
  unsent.push(toJson({ id: lastCall + 1, name, args: values, kwargs: {} }));
  // Made now, so that its stack names the line of the call.
  unanswered.set(++lastCall, { resolve, reject, failure: new Error() });
  sendCalls();
}

function settleCalls() {
  for (const { id, value, error, finishes } of fromJson(get(REPLIES))) {
    if (finishes) unwind();
    const { resolve, reject, failure } = unanswered.get(id);
    unanswered.delete(id);
    freeCalls++;
    if (error === null) resolve(value);
    else {
      define(failure, { name: error.type, message: error.message });
      reject(failure);
    }
  }
  sendCalls();
}

const toolCaller = (name) => (...values) => new Promise((resolve, reject) => startCall(name, values, resolve, reject));

// Nothing else of the script runs meanwhile. Replies to its other calls wait as settled promises.
const functionCaller = (name) => (...values) => {
  let reply;
  startCall(name, values, (value) => (reply = { value, failure: null }), (failure) => (reply = { failure }));
  while (!reply) if (wait(-1)) settleCalls();
  if (reply.failure) throw reply.failure;
  return reply.value;
};

// A tool such as get-sum is known as get_sum, and answers to its own name too.
function namespace(prefix) {
  return new Proxy({ __proto__: null }, {
    get(known, name) {
      if (typeof name !== "string" || name in known) return known[name];
      missingTool = prefix + name;
      return known[name.replaceAll("-", "_")];
    },
  });
}

const tools = namespace("");
const bareNames = new Map(); // The function that each was given.

function offerTools({ tools: names, functions = [] }) {
  for (const name of keys(tools)) delete tools[name];
  toolNames = names;
  offered = { __proto__: null };
  for (let i = 0; i < names.length; i++) {
    const path = names[i].split(".");
    let holder = tools;
    for (let depth = 0; depth < path.length - 1; depth++) {
      if (!(path[depth] in holder)) holder[path[depth]] = namespace(`${path.slice(0, depth + 1).join(".")}.`);
      holder = holder[path[depth]];
    }
    holder[path[path.length - 1]] = offered[names[i]] = toolCaller(names[i]);
  }
  // A name that an earlier cell has taken for a variable of its own stays so.
  for (const [name, given] of bareNames) if (globalThis[name] === given && !functions.includes(name)) delete globalThis[name];
  for (const name of functions) {
    if (bareNames.has(name) && name in globalThis) continue;
    bareNames.set(name, functionCaller(name));
    defineProperty(globalThis, name, { value: bareNames.get(name), writable: true, configurable: true });
  }
}
