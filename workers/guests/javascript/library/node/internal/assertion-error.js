"use strict";
// The error of node:assert, and the message that it has when the script gives none.

const SHOWN = { compact: false, customInspect: false, depth: 1000, maxArrayLength: Infinity, sorted: true, getters: true };
const CONTEXT_LINES = 5;
const SHORT = 12; // Two values that take no more characters than this together are shown on one line.
const show = (value) => require("../util.js").inspect(value, SHOWN);

// Marks the lines from the first that differs to the last, and keeps a few of those around them.
function difference(actual, expected) {
  const [ours, theirs] = [actual.split("\n"), expected.split("\n")];
  const shared = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < shared && ours[head] === theirs[head]) head++;
  while (head + tail < shared && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const marked = (mark, lines, from, to) => lines.slice(Math.max(from, 0), to).map((line) => `${mark} ${line}`);
  const end = ours.length - tail;
  return [
    ...(head > CONTEXT_LINES ? ["..."] : []),
    ...marked(" ", ours, head - CONTEXT_LINES, head),
    ...marked("+", ours, head, end),
    ...marked("-", theirs, head, theirs.length - tail),
    ...marked(" ", ours, end, end + CONTEXT_LINES),
    ...(tail > CONTEXT_LINES ? ["..."] : []),
  ].join("\n");
}

function explain({ actual, expected, operator }) {
  const [ours, theirs] = [show(actual), show(expected)];
  const isObject = typeof actual === "object" && actual !== null;
  switch (operator) {
    case "strictEqual":
    case "deepStrictEqual": {
      if (ours === theirs) return `Values have same structure but are not reference-equal:\n\n${ours}\n`;
      const heading = `Expected values to be strictly ${operator === "strictEqual" ? "equal" : "deep-equal"}:\n`;
      const quotes = 2 * [actual, expected].filter((value) => typeof value === "string").length;
      if (!isObject && ours.length + theirs.length - quotes <= SHORT) return `${heading}\n${ours} !== ${theirs}\n`;
      return `${heading}+ actual - expected\n\n${difference(ours, theirs)}\n`;
    }
    case "notStrictEqual":
    case "notDeepStrictEqual":
      return `Expected "actual" ${operator === "notStrictEqual" ? "to be strictly unequal" : "not to be strictly deep-equal"} to:${ours.length > 5 ? "\n\n" : " "}${ours}`;
    case "deepEqual":
      return `Expected values to be loosely deep-equal:\n\n${ours}\n\nshould loosely deep-equal\n\n${theirs}`;
    case "notDeepEqual":
      return `Expected "actual" not to be loosely deep-equal to:\n\n${ours}`;
    default:
      return `${ours} ${operator} ${theirs}`;
  }
}

module.exports = class AssertionError extends Error {
  constructor(options) {
    const { actual, expected, operator, message } = options;
    const generatedMessage = message === undefined || message === null;
    super(generatedMessage ? explain(options) : String(message));
    internals.define(this, { name: "AssertionError" });
    Object.assign(this, { generatedMessage, code: "ERR_ASSERTION", actual, expected, operator });
  }

  toString() { return `${this.name} [${this.code}]: ${this.message}`; }
};
