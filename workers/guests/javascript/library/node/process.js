"use strict";
// node:process, and the global of that name. It tells nothing of the host.
const EventEmitter = require("./events.js");
const { toBytes } = require("./internal/codecs.js");
const { checkFunction, checkInteger, refuse } = require("./internal/errors.js");
const { put, clock, exitJob, fsWrite, fsChdir, beforeTimers, define, defineLazily } = internals;

let ticks = [];

function runTicks() {
  while (ticks.length) {
    // A tick that is added meanwhile joins this batch, so `ticks` is never empty before all have run.
    const count = ticks.length;
    try {
      for (let at = 0; at < count; at += 2) Reflect.apply(ticks[at], undefined, ticks[at + 1]);
    } finally {
      ticks = ticks.slice(count);
    }
  }
}

function nextTick(callback, ...values) {
  checkFunction("callback", callback);
  if (!ticks.length) beforeTimers(runTicks);
  ticks.push(callback, values);
}

const owedDrains = new Set();

// Output is never held back, so this needs none of the machinery of a Writable.
class Output extends EventEmitter {
  writable = true;

  constructor(fd) {
    super();
    this.fd = fd;
  }

  // Node returns true, which would become the value of every script that ends with this call. A caller that takes
  // nothing for false waits for "drain", so that always follows.
  write(data, encoding, callback) {
    if (typeof encoding === "function") [encoding, callback] = [undefined, encoding];
    if (typeof data === "string" && !encoding) put(this.fd, data);
    else fsWrite(this.fd, toBytes(data, encoding, "chunk"), -1);
    if (callback) nextTick(callback, null);
    if (owedDrains.has(this)) return;
    owedDrains.add(this);
    nextTick(() => {
      owedDrains.delete(this);
      this.emit("drain");
    });
  }

  end(...values) {
    if (typeof values.at(-1) === "function") this.once("finish", values.pop());
    if (values[0] !== undefined && values[0] !== null) this.write(...values);
    nextTick(() => this.emit("finish"));
    return this;
  }

  cork() {}
  uncork() {}
  toJSON() {} // As with any stream, this is never meant as a script's value.
}

let exitCode;
let isExiting = false;
const process = new EventEmitter();

function announceExit() {
  if (isExiting) return;
  isExiting = true;
  process.emit("exit", exitCode ?? 0);
}

function hrtime([seconds, nanoseconds] = [0, 0]) {
  const elapsed = Math.round(clock() * 1e6) - seconds * 1e9 - nanoseconds;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}
hrtime.bigint = () => BigInt(Math.round(clock() * 1e6));

Object.assign(process, {
  title: "node",
  version: "v24.0.0",
  // A library that finds `versions.node` takes it that it was loaded as a module, and so a pasted one would fail.
  versions: {},
  platform: "linux",
  arch: "wasm32",
  pid: 1,
  env: {},
  argv: ["node", "/sandbox/script.js"],
  execArgv: [],
  stdout: new Output(1),
  stderr: new Output(2),
  nextTick,
  hrtime,
  uptime: () => clock() / 1000,
  memoryUsage() {
    const [size, used] = internals.memoryInUse();
    return { rss: size, heapTotal: size, heapUsed: used, external: 0, arrayBuffers: 0 };
  },
  cwd: () => require("./internal/file-calls.js").cwd(),
  chdir(path) {
    const { check, toPath } = require("./internal/file-calls.js");
    check(fsChdir(toPath(path, "directory")), "chdir", path);
  },
  emitWarning(warning, type) {
    put(2, warning instanceof Error ? `${warning}` : `${(typeof type === "string" ? type : type?.type) ?? "Warning"}: ${warning}`, true);
  },
  exit(code) {
    if (code !== undefined) process.exitCode = code;
    try {
      announceExit();
    } catch (problem) {
      put(2, `${problem}`, true);
      exitCode ||= 1;
    }
    exitJob(exitCode & 0xff);
  },
});
refuse(process, "process", "cpuUsage resourceUsage", "leave this measurement out");
refuse(process, "process", "kill abort", "use process.exit");
define(process, { toJSON() {} });

Object.defineProperty(process, "exitCode", {
  enumerable: true,
  get: () => exitCode,
  set(code) {
    const number = typeof code === "string" && /^-?\d+$/.test(code) ? Number(code) : code;
    exitCode = code === undefined || code === null ? undefined : checkInteger("code", number, -Number.MAX_SAFE_INTEGER);
  },
});

function openStdinLazily() {
  defineLazily(process, { stdin: () => new (require("./internal/file-streams.js").ReadStream)(null, { fd: 0 }) });
  Object.defineProperty(process, "stdin", { enumerable: true }); // For `import *`.
}
openStdinLazily();

// The prelude calls this once the script has nothing left to wait for.
internals.atExit = (isCell) => {
  if (isCell) {
    // A session's process goes on, so nothing hears of an exit.
    if (exitCode & 0xff) throw new Error(`the cell set process.exitCode to ${exitCode}`);
    return;
  }
  process.emit("beforeExit", exitCode ?? 0);
  announceExit();
  isExiting = false; // The engine's memory may be kept, for more jobs to start from.
  if (exitCode & 0xff) exitJob(exitCode & 0xff);
};

// Each cell of a session has standard input and an exit code of its own, and no callback that an earlier one left.
internals.afterCell = () => {
  ticks = [];
  exitCode = undefined;
  owedDrains.clear();
  openStdinLazily();
};

module.exports = process;
