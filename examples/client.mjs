// A client of `sandpool serve` that answers tool calls. It needs no packages.
//
//   node examples/client.mjs                      if sandpool is on the PATH
//   node examples/client.mjs python -m sandpool   or name the command

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

// Throw this in a tool to tell the script why. Of any other error, the script learns only the name.
class ToolError extends Error {}

function connect([command, ...flags]) {
  const server = spawn(command, flags, { stdio: ["pipe", "pipe", "inherit"] });
  const pending = new Map(); // by request id, since answers come in the order of completion
  let lastId = 0;
  let ended;

  const send = (message) => server.stdin.write(JSON.stringify(message) + "\n");

  function end(error) {
    ended ??= error;
    for (const { reject } of pending.values()) reject(ended);
    pending.clear();
  }

  async function answer({ callId, name, args, kwargs }, tools) {
    try {
      // A Python script's keywords, if it gave any, become a last argument.
      send({ op: "toolResult", callId, value: await tools[name](...args, ...(kwargs ? [kwargs] : [])) });
    } catch (error) {
      if (!(error instanceof ToolError)) console.error(`the tool ${name} failed:`, error);
      const type = /^[A-Za-z_]\w{0,99}$/.test(error?.name ?? "") ? error.name : "Error";
      const failure = error instanceof ToolError ? error.message : { type, message: `the tool ${name} failed` };
      send({ op: "toolResult", callId, error: failure });
    }
  }

  createInterface({ input: server.stdout }).on("line", (line) => {
    const message = JSON.parse(line);
    const request = pending.get(message.id);
    if (!request) console.error("sandpool refused a line:", message.failure?.message);
    else if (message.toolCall) answer(message.toolCall, request.tools); // not awaited, so calls overlap
    else {
      pending.delete(message.id);
      request.resolve(message);
    }
  });
  server.on("error", (error) => end(new Error(`cannot start ${command}: ${error.message}`)));
  server.on("close", (status, signal) => end(new Error(`sandpool exited with ${signal ?? status}`)));
  server.stdin.on("error", () => {}); // "close" follows, and says why

  return {
    run: (language, code, tools = {}) =>
      new Promise((resolve, reject) => {
        if (ended) return reject(ended);
        pending.set(++lastId, { resolve, reject, tools });
        send({ id: lastId, operation: { language, code }, tools: Object.keys(tools) });
      }),
    close: () => server.stdin.end(), // the server finishes what it has, and exits
  };
}

const cents = new Map([["tea", 650], ["mug", 900]]);
const tools = {
  async price(sku) {
    if (!cents.has(sku)) throw new ToolError(`there is no sku ${sku}`);
    return cents.get(sku);
  },
};
const scripts = [
  "const [tea, mug] = await Promise.all([tools.price('tea'), tools.price('mug')]); 4 * tea + 2 * mug",
  "await tools.price('yacht')",
];

const command = process.argv.length > 2 ? process.argv.slice(2) : ["sandpool"];
const sandpool = connect([...command, "serve", "--enable", "javascript"]);
try {
  for (const answer of await Promise.all(scripts.map((code) => sandpool.run("javascript", code, tools)))) {
    console.log(`${answer.deriveExecution.status}:`, answer.failure?.message ?? answer.value);
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  sandpool.close();
}
