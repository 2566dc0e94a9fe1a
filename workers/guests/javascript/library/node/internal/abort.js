"use strict";
// AbortController and AbortSignal.
const { checkInteger } = require("./errors.js");
const { DOMException } = globalThis;

let abort; // This is set inside AbortSignal, whose private fields it needs.

class AbortSignal {
  #aborted = false;
  #reason;
  #listeners = new Set();
  #onWatched; // This is told whether anything listens, whenever that may have changed.
  #deadline = Infinity;
  #onabort = null;

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (signal.#aborted) return;
      signal.#aborted = true;
      signal.#reason = reason;
      signal.#onWatched?.(false);
      const event = { type: "abort", target: signal, currentTarget: signal };
      for (const listener of signal.#listeners) {
        if (typeof listener === "function") listener.call(signal, event);
        else listener.handleEvent(event);
      }
      signal.#listeners.clear();
    };
  }

  static abort(reason) {
    const signal = new AbortSignal();
    abort(signal, reason);
    return signal;
  }

  // A timer would keep the script from ending, so there is one only while something listens.
  static timeout(delay) {
    const signal = new AbortSignal();
    signal.#deadline = internals.clock() + checkInteger("delay", delay, 0);
    let timer;
    signal.#onWatched = (isWatched) => {
      internals.clearTimeout(timer);
      if (isWatched) timer = internals.setTimeout(() => signal.#expire(), signal.#deadline - internals.clock());
    };
    return signal;
  }

  static any(signals) {
    const signal = new AbortSignal();
    for (const source of signals) {
      if (source.aborted) abort(signal, source.reason);
      else source.addEventListener("abort", () => abort(signal, source.reason));
    }
    return signal;
  }

  #expire() { abort(this, new DOMException("The operation was aborted due to timeout", "TimeoutError")); }

  get aborted() {
    if (this.#onWatched && !this.#aborted && internals.clock() >= this.#deadline) this.#expire();
    return this.#aborted;
  }

  get reason() { return this.aborted ? this.#reason : undefined; }

  get onabort() { return this.#onabort; }

  set onabort(listener) {
    this.removeEventListener("abort", this.#onabort);
    if ((this.#onabort = listener)) this.addEventListener("abort", listener);
  }

  throwIfAborted() {
    if (this.aborted) throw this.#reason;
  }

  addEventListener(type, listener) {
    if (type !== "abort" || this.#aborted) return;
    this.#listeners.add(listener);
    this.#onWatched?.(true);
  }

  removeEventListener(type, listener) {
    if (type === "abort" && this.#listeners.delete(listener)) this.#onWatched?.(this.#listeners.size > 0);
  }
}

class AbortController {
  #signal = new AbortSignal();
  get signal() { return this.#signal; }
  abort(reason) { abort(this.#signal, reason); }
}

module.exports = { AbortController, AbortSignal };
