"use strict";
// Errors with Node's codes, and the refusal of what Node has but this engine lacks.

const coded = (Kind, code, message) => Object.assign(new Kind(message), { code });

function received(value) {
  if (value === null || value === undefined) return `${value}`;
  if (typeof value === "function") return `function ${value.name}`;
  if (typeof value === "object") return `an instance of ${value.constructor?.name ?? "Object"}`;
  return `type ${typeof value} (${typeof value === "string" ? `'${value.slice(0, 25)}'` : String(value)})`;
}

const wrongType = (name, expected, value) =>
  coded(TypeError, "ERR_INVALID_ARG_TYPE", `The "${name}" argument must be ${expected}. Received ${received(value)}`);

function checkFunction(name, value) {
  if (typeof value !== "function") throw wrongType(name, "of type function", value);
  return value;
}

function checkInteger(name, value, min, max = Number.MAX_SAFE_INTEGER) {
  if (typeof value !== "number") throw wrongType(name, "of type number", value);
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  const expected = Number.isInteger(value) ? `>= ${min} && <= ${max}` : "an integer";
  throw coded(RangeError, "ERR_OUT_OF_RANGE", `The value of "${name}" is out of range. It must be ${expected}. Received ${value}`);
}

function abortError(signal) {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

const unsupported = (what, advice) => coded(Error, "ERR_FEATURE_UNAVAILABLE_ON_PLATFORM", `${what} is not available here; ${advice}`);

// Gives a module a function that throws for each of these names, which spaces separate.
function refuse(target, owner, names, advice) {
  for (const name of names.split(" ")) {
    target[name] = function () {
      throw unsupported(`${owner}.${name}`, advice);
    };
  }
}

// Throws if any of these options is set.
function refuseOptions(options, owner, names, advice = "leave it out") {
  const name = names.find((candidate) => options?.[candidate]);
  if (name) throw unsupported(`the option ${name} of ${owner}`, advice);
}

module.exports = { coded, wrongType, checkFunction, checkInteger, abortError, unsupported, refuse, refuseOptions };
