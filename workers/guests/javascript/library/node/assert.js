"use strict";
// node:assert. The packages that port it either compare by JSON, or bring a dozen others with them.
const AssertionError = require("./internal/assertion-error.js");
const isDeepEqual = require("./internal/deep-equal.js");
const { coded, wrongType, checkFunction, refuse } = require("./internal/errors.js");

const inspect = (value) => require("./util.js").inspect(value);
const NOTHING = Symbol("nothing was thrown");

// `message` is the script's own, which may be an error to throw. `usual` is the one to use if it gave none.
function raise(message, fields, usual) {
  if (message instanceof Error) throw message;
  const error = new AssertionError({ ...fields, message: message ?? usual });
  throw Object.assign(error, { generatedMessage: message === undefined || message === null });
}

function ok(value, message) {
  if (!value) raise(message, { actual: value, expected: true, operator: "==" }, "The expression evaluated to a falsy value");
}

const comparer = (operator, holds) => (...values) => {
  if (values.length < 2) throw coded(TypeError, "ERR_MISSING_ARGS", 'The "actual" and "expected" arguments must be specified');
  const [actual, expected, message] = values;
  if (!holds(actual, expected)) raise(message, { actual, expected, operator });
};

// oxlint-disable-next-line eqeqeq
const isLooselyEqual = (a, b) => a == b || Object.is(a, b);

const matcher = (operator, wanted, usual) => (text, pattern, message) => {
  if (!(pattern instanceof RegExp)) throw wrongType("regexp", "an instance of RegExp", pattern);
  if (typeof text === "string" && pattern.test(text) === wanted) return;
  const cause = typeof text === "string" ? `The input ${usual} the regular expression ${pattern}. Input:\n\n${inspect(text)}\n` : wrongType("string", "of type string", text).message;
  raise(message, { actual: text, expected: pattern, operator }, cause);
};

// Says how an error departs from what was expected of it, or returns undefined if it does not.
function mismatch(error, expected) {
  if (expected instanceof RegExp) {
    return expected.test(String(error)) ? undefined : `The input did not match the regular expression ${expected}. Input:\n\n${inspect(String(error))}\n`;
  }
  if (typeof expected === "function") {
    if (expected.prototype !== undefined && error instanceof expected) return undefined;
    if (expected === Error || expected.prototype instanceof Error) {
      return `The error is expected to be an instance of "${expected.name}". Received "${error?.constructor?.name}"\n\nError message:\n\n${error?.message}`;
    }
    const result = expected.call({}, error);
    return result === true ? undefined : `The validation function is expected to return "true". Received ${inspect(result)}\n\nCaught error:\n\n${String(error)}`;
  }
  if (typeof expected !== "object") throw wrongType("error", "of type function or an instance of Error, RegExp, or Object", expected);
  const keys = [...Object.keys(expected), ...(expected instanceof Error ? ["name", "message"] : [])];
  if (!keys.length) throw coded(TypeError, "ERR_INVALID_ARG_VALUE", "The argument 'error' may not be an empty object. Received {}");
  if (typeof error !== "object" || error === null) return `Expected an object to be thrown. Received ${inspect(error)}`;
  const matches = (key) => typeof error[key] === "string" && expected[key] instanceof RegExp && expected[key].test(error[key]);
  const key = keys.find((name) => !matches(name) && !(name in error && isDeepEqual(error[name], expected[name], true)));
  return key === undefined ? undefined : `Expected the error's ${key} to be ${inspect(expected[key])}. Received ${inspect(error[key])}`;
}

function expectError(operator, noun, error, expected, message) {
  if (typeof expected === "string") {
    if (message !== undefined) throw wrongType("error", "of type function or an instance of Error, RegExp, or Object", expected);
    if (expected === (error?.message ?? error)) throw coded(TypeError, "ERR_AMBIGUOUS_ARGUMENT", `The "error/message" argument is ambiguous. The error "${expected}" is identical to the message.`);
    [expected, message] = [undefined, expected];
  }
  if (error === NOTHING) {
    raise(`Missing expected ${noun}${expected?.name ? ` (${expected.name})` : ""}${message ? `: ${message}` : "."}`, { expected, operator });
  }
  const cause = expected === undefined || expected === null ? undefined : mismatch(error, expected);
  if (cause) raise(message, { actual: error, expected, operator }, cause);
}

function expectNoError(operator, noun, error, expected, message) {
  if (error === NOTHING) return;
  if (typeof expected === "string") [expected, message] = [undefined, expected];
  if (expected && mismatch(error, expected)) throw error;
  raise(`Got unwanted ${noun}${message ? `: ${message}` : "."}\nActual message: "${error?.message}"`, { actual: error, expected, operator });
}

function thrownBy(run) {
  checkFunction("fn", run);
  try {
    run();
  } catch (error) {
    return error;
  }
  return NOTHING;
}

function rejectionOf(given) {
  const promise = typeof given === "function" ? given() : given;
  if (typeof promise?.then !== "function") throw wrongType("promiseFn", "a promise, or a function that returns one", promise);
  // The reason is wrapped, since it might be a promise itself.
  return promise.then(() => [NOTHING], (error) => [error]);
}

const loose = {
  ok,
  AssertionError,
  equal: comparer("==", isLooselyEqual),
  notEqual: comparer("!=", (a, b) => !isLooselyEqual(a, b)),
  strictEqual: comparer("strictEqual", Object.is),
  notStrictEqual: comparer("notStrictEqual", (a, b) => !Object.is(a, b)),
  deepEqual: comparer("deepEqual", (a, b) => isDeepEqual(a, b, false)),
  notDeepEqual: comparer("notDeepEqual", (a, b) => !isDeepEqual(a, b, false)),
  deepStrictEqual: comparer("deepStrictEqual", (a, b) => isDeepEqual(a, b, true)),
  notDeepStrictEqual: comparer("notDeepStrictEqual", (a, b) => !isDeepEqual(a, b, true)),
  match: matcher("match", true, "did not match"),
  doesNotMatch: matcher("doesNotMatch", false, "was expected to not match"),
  throws: (run, ...rest) => expectError("throws", "exception", thrownBy(run), ...rest),
  doesNotThrow: (run, ...rest) => expectNoError("doesNotThrow", "exception", thrownBy(run), ...rest),
  rejects: async (run, ...rest) => expectError("rejects", "rejection", ...(await rejectionOf(run)), ...rest),
  doesNotReject: async (run, ...rest) => expectNoError("doesNotReject", "rejection", ...(await rejectionOf(run)), ...rest),
  fail: (message) => raise(message, { operator: "fail" }, "Failed"),
  ifError(value) {
    if (value === undefined || value === null) return;
    raise(`ifError got unwanted exception: ${value.message ?? inspect(value)}`, { actual: value, expected: null, operator: "ifError" });
  },
};
refuse(loose, "assert", "partialDeepStrictEqual", "pick out the properties, and use deepStrictEqual");

const strict = Object.assign((value, message) => ok(value, message), loose, {
  equal: loose.strictEqual,
  notEqual: loose.notStrictEqual,
  deepEqual: loose.deepStrictEqual,
  notDeepEqual: loose.notDeepStrictEqual,
});
strict.strict = strict;
module.exports = Object.assign(ok, loose, { strict });
