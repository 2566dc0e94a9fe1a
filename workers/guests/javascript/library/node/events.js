"use strict";
// node:events. The package `events` lacks `on`, and the signal of `once`.
const Base = require("events/");
const { abortError, refuseOptions } = require("./internal/errors.js");

// This is no class, because older packages inherit from it by calling it.
function EventEmitter(options) {
  if (options) refuseOptions(options, "EventEmitter", ["captureRejections"], "catch errors in the listener");
  Base.call(this);
}
Object.defineProperties(EventEmitter, Object.getOwnPropertyDescriptors(Base));
EventEmitter.EventEmitter = EventEmitter.prototype.constructor = EventEmitter;

// An event with one listener is the usual case, and the package's way takes most of the time of reading a file's lines.
const { emit } = Base.prototype;
EventEmitter.prototype.emit = function (name, ...values) {
  const listener = this._events?.[name];
  if (typeof listener !== "function") return emit.call(this, name, ...values);
  listener.apply(this, values);
  return true;
};

// Listens for an event and for a failure, and returns the function that stops listening.
function listen(emitter, name, signal, onEvent, onFailure) {
  if (signal?.aborted) throw abortError(signal);
  const onAbort = () => onFailure(abortError(signal));
  const isTarget = typeof emitter.on !== "function";
  const pairs = isTarget || name === "error" ? [[name, onEvent]] : [[name, onEvent], ["error", onFailure]];
  for (const pair of pairs) emitter[isTarget ? "addEventListener" : "on"](...pair);
  signal?.addEventListener("abort", onAbort);
  return () => {
    for (const pair of pairs) emitter[isTarget ? "removeEventListener" : "removeListener"](...pair);
    signal?.removeEventListener("abort", onAbort);
  };
}

EventEmitter.once = (emitter, name, options) =>
  new Promise((resolve, reject) => {
    const settle = (how, result) => {
      stop();
      how(result);
    };
    const stop = listen(emitter, name, options?.signal, (...values) => settle(resolve, values), (problem) => settle(reject, problem));
  });

EventEmitter.on = (emitter, name, options) => {
  refuseOptions(options, "events.on", ["highWaterMark", "lowWaterMark"]);
  let queue = [];
  let ending, wake;
  const end = (how) => {
    ending ??= how;
    wake?.();
  };
  const onEvent = (...values) => {
    if (!ending) queue.push(values);
    wake?.();
  };
  const stop = listen(emitter, name, options?.signal, onEvent, (problem) => end({ problem }));
  for (const closing of options?.close ?? []) emitter.once(closing, () => end({}));
  return (async function* () {
    try {
      while (queue.length || !ending) {
        if (!queue.length) await new Promise((resolve) => (wake = resolve));
        const batch = queue;
        queue = [];
        yield* batch;
      }
      if ("problem" in ending) throw ending.problem;
    } finally {
      stop();
    }
  })();
};

EventEmitter.getEventListeners = (emitter, name) => emitter.listeners(name);

module.exports = EventEmitter;
