"use strict";
// node:timers/promises.
const { abortError, unsupported } = require("../internal/errors.js");

const setTimeout = (delay, value, { signal, ref = true } = {}) =>
  new Promise((resolve, reject) => {
    if (!ref) throw unsupported("a timer with ref: false", "cancel it with a signal");
    if (signal?.aborted) throw abortError(signal);
    const onAbort = () => {
      internals.clearTimeout(timer);
      reject(abortError(signal));
    };
    const timer = internals.setTimeout(() => {
      signal?.removeEventListener("abort", onAbort);
      resolve(value);
    }, delay);
    signal?.addEventListener("abort", onAbort);
  });

module.exports = {
  setTimeout,
  setImmediate: (value, options) => setTimeout(0, value, options),
  async *setInterval(delay, value, options) {
    for (;;) yield await setTimeout(delay, value, options);
  },
  scheduler: { wait: (delay, options) => setTimeout(delay, undefined, options), yield: () => setTimeout(0) },
};
