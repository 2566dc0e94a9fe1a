"use strict";
// node:readline, for input that is no terminal.
const EventEmitter = require("./events.js");
const { StringDecoder } = require("./string_decoder.js");
const { coded, wrongType, refuseOptions } = require("./internal/errors.js");

const LINE_END = /\r\n|[\n\r\u2028\u2029]/;

// Splitting by plain text is much faster than by a pattern, and is enough for nearly all input.
function splitLines(text) {
  const plain = text.includes("\r") ? text.replaceAll("\r\n", "\n") : text;
  return plain.includes("\r") || plain.includes("\u2028") || plain.includes("\u2029") ? text.split(LINE_END) : plain.split("\n");
}

class Interface extends EventEmitter {
  terminal = false;
  closed = false;
  #prompt;
  #decoder = new StringDecoder();
  #rest = ""; // The start of a line whose end has not come yet.
  #skipped = "\ufeff"; // What to drop from the start of the next text: a byte order mark, or the second half of a CRLF.
  #lines = []; // Those from #next on have not been given out.
  #next = 0;
  #isReading = false;
  #hasEnded = false;
  #failure;
  #answer; // The callback of a question that waits for a line.
  #isPulled = false; // Whether lines are asked for one by one, by an iterator or by questions, and so must be kept.
  #wake; // This tells a waiting iterator that there is news.

  constructor(input, output) {
    super();
    const options = typeof input?.on === "function" ? { input, output } : input;
    if (typeof options?.input?.on !== "function") throw wrongType("input", "a readable stream", options?.input);
    refuseOptions(options, "readline", ["terminal"]);
    this.input = options.input;
    this.output = options.output;
    this.#prompt = options.prompt ?? "> ";
    options.signal?.addEventListener("abort", () => this.close());
    this.input.on("error", (problem) => {
      this.#failure = problem;
      if (this.#wake) this.#wake();
      if (!this.#wake || this.listenerCount("error")) this.emit("error", problem);
    });
    // Node reads from the start, and loses the lines that come before anything listens.
    this.on("newListener", (name) => (name === "line" || name === "close") && this.#read());
  }

  #read() {
    if (this.closed) return;
    if (!this.#isReading) this.input.on("data", this.#onData).on("end", this.#onEnd);
    this.#isReading = true;
    this.input.resume?.();
  }

  #onData = (chunk) => {
    this.#take(this.#decoder.write(chunk));
    this.#deliver();
  };

  #onEnd = () => {
    this.#take(this.#decoder.end());
    if (this.#rest) this.#take("\n");
    this.#hasEnded = true;
    this.#deliver();
  };

  #take(text) {
    if (!text) return;
    const lines = splitLines(text[0] === this.#skipped ? text.slice(1) : text);
    this.#skipped = text.endsWith("\r") ? "\n" : "";
    lines[0] = this.#rest + lines[0];
    this.#rest = lines.pop();
    this.#lines = this.#next < this.#lines.length ? this.#lines.slice(this.#next).concat(lines) : lines;
    this.#next = 0;
    if (this.#wake && this.listenerCount("line")) for (const line of lines) this.emit("line", line);
  }

  #deliver() {
    if (this.#wake) this.#wake();
    else {
      while (this.#next < this.#lines.length) {
        const answer = this.#answer;
        if (answer) {
          this.#answer = undefined;
          answer(this.#lines[this.#next++]);
        } else if (this.#isPulled && !this.listenerCount("line")) break;
        else this.emit("line", this.#lines[this.#next++]);
      }
    }
    if (this.#next < this.#lines.length) this.input.pause?.();
    else if (this.#hasEnded) this.close();
  }

  [Symbol.asyncIterator]() {
    this.#wake ??= () => {};
    const waitForLine = async () => {
      while (this.#next === this.#lines.length) {
        if (this.#failure) throw this.#failure;
        if (this.#hasEnded) this.close();
        if (this.closed) return { value: undefined, done: true };
        // Calls of `next` may overlap, and each of them must wake.
        const earlier = this.#wake;
        await new Promise((resolve) => {
          this.#wake = () => {
            this.#wake = () => {};
            earlier();
            resolve();
          };
          this.#read();
        });
      }
      return { value: this.#lines[this.#next++], done: false };
    };
    return {
      next: () => (this.#next < this.#lines.length ? Promise.resolve({ value: this.#lines[this.#next++], done: false }) : waitForLine()),
      [Symbol.asyncIterator]() { return this; },
    };
  }

  question(query, ...rest) {
    if (this.closed) throw coded(Error, "ERR_USE_AFTER_CLOSE", "readline was closed");
    refuseOptions(rest[0], "question", ["signal"]);
    this.output?.write(query);
    this.#answer = rest.at(-1);
    this.#isPulled = true;
    internals.beforeTimers(() => {
      this.#deliver();
      if (this.#answer) this.#read();
    });
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.input.removeListener("data", this.#onData).removeListener("end", this.#onEnd);
    this.input.pause?.();
    this.#wake?.();
    this.emit("close");
  }

  pause() {
    this.input.pause();
    this.emit("pause");
    return this;
  }

  resume() {
    this.#read();
    this.emit("resume");
    return this;
  }

  prompt() { this.output?.write(this.#prompt); }
  getPrompt() { return this.#prompt; }
  setPrompt(prompt) { this.#prompt = prompt; }
  [Symbol.dispose]() { this.close(); }
  toJSON() {} // A script often ends with `lines.on("close", ...)`, whose result is not meant as its value.
}

class PromisesInterface extends Interface {
  question(query, options) { return new Promise((resolve) => super.question(query, options, resolve)); }
}

module.exports = {
  Interface,
  createInterface: (input, output) => new Interface(input, output),
  promises: { Interface: PromisesInterface, createInterface: (input, output) => new PromisesInterface(input, output) },
};
require("./internal/errors.js").refuse(module.exports, "readline", "clearLine cursorTo moveCursor emitKeypressEvents", "there is no terminal");
