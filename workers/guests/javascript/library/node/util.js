"use strict";
// node:util. Node's own code for showing values is large, so it loads only when a value is shown.
const { coded, checkFunction, refuse } = require("./internal/errors.js");
const { TextEncoder, TextDecoder, setTimeout, setImmediate } = internals;

const shower = () => require("./internal/packages/node-inspect-extracted/dist/inspect.js");
const process = () => require("./process.js");

const inspect = (...values) => shower().inspect(...values);
inspect.custom = Symbol.for("nodejs.util.inspect.custom");
for (const name of ["defaultOptions", "colors", "styles"]) {
  Object.defineProperty(inspect, name, { get: () => shower().inspect[name], set(value) { shower().inspect[name] = value; } });
}

function promisify(original) {
  if (checkFunction("original", original)[promisify.custom]) return original[promisify.custom];
  if (original === setTimeout) return require("./timers/promises.js").setTimeout;
  if (original === setImmediate) return require("./timers/promises.js").setImmediate;
  function promised(...values) {
    return new Promise((resolve, reject) => original.call(this, ...values, (problem, value) => (problem ? reject(problem) : resolve(value))));
  }
  Object.defineProperties(promised, Object.getOwnPropertyDescriptors(original));
  return Object.defineProperty(promised, promisify.custom, { value: promised, configurable: true });
}
promisify.custom = Symbol.for("nodejs.util.promisify.custom");

function callbackify(original) {
  checkFunction("original", original);
  return function (...values) {
    const callback = checkFunction("last argument", values.pop()).bind(this);
    const falsy = (reason) => Object.assign(coded(Error, "ERR_FALSY_VALUE_REJECTION", "Promise was rejected with falsy value"), { reason });
    original.apply(this, values).then(
      (value) => process().nextTick(callback, null, value),
      (reason) => process().nextTick(callback, reason || falsy(reason)),
    );
  };
}

function deprecate(original, message) {
  let hasWarned = false;
  return function (...values) {
    if (!hasWarned) process().emitWarning(message, "DeprecationWarning");
    hasWarned = true;
    return new.target ? Reflect.construct(original, values) : original.apply(this, values);
  };
}

// Output is no terminal, so as in Node the text is left plain unless the script says not to check that.
function styleText(formats, text, options) {
  return [formats].flat().reduceRight((inner, name) => {
    const codes = name === "none" ? undefined : inspect.colors[name];
    if (!codes && name !== "none") throw coded(TypeError, "ERR_INVALID_ARG_VALUE", `The argument 'format' is invalid. Received '${name}'`);
    return codes && options?.validateStream === false ? `\x1b[${codes[0]}m${inner}\x1b[${codes[1]}m` : inner;
  }, text);
}

module.exports = {
  inspect, promisify, callbackify, deprecate, styleText, TextEncoder, TextDecoder,
  types: require("./util/types.js"),
  format: (...values) => shower().format(...values),
  formatWithOptions: (...values) => shower().formatWithOptions(...values),
  stripVTControlCharacters: (text) => shower().stripVTControlCharacters(text),
  isDeepStrictEqual: (a, b) => require("./internal/deep-equal.js")(a, b, true),
  parseArgs: (config) => require("./internal/parse-args.js")({ ...config, args: config?.args ?? process().argv.slice(2) }),
  inherits(child, parent) {
    internals.define(child, { super_: checkFunction("superCtor", parent) });
    Object.setPrototypeOf(child.prototype, parent.prototype);
  },
  isArray: Array.isArray,
  toUSVString: (text) => `${text}`.toWellFormed(),
  // Only NODE_DEBUG in the environment that Node starts with turns such a log on, and there is none.
  debuglog: () => Object.assign(() => {}, { enabled: false }),
};
refuse(module.exports, "util", "parseEnv diff MIMEType getCallSites getSystemErrorName", "write what you need of it in the script");
