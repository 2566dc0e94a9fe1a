// Reads and checks the options of Intl's constructors, and caches what the toLocale... methods make from them.

function optionsObject(options) {
  if (options === null) throw new TypeError("the options are null; give an object, or leave them out");
  return options === undefined ? Object.create(null) : Object(options);
}

// Reads an option that is one of some strings.
function choice(options, name, allowed, fallback) {
  const given = options[name];
  if (given === undefined) return fallback;
  const value = `${given}`;
  if (allowed.includes(value)) return value;
  throw new RangeError(`the option ${name} cannot be "${value}" here; use one of ${allowed.join(", ")}`);
}

function flag(options, name, fallback) {
  const given = options[name];
  return given === undefined ? fallback : Boolean(given);
}

function integer(options, name, least, most, fallback) {
  const given = options[name];
  if (given === undefined) return fallback;
  const value = +given;
  if (value >= least && value <= most) return Math.floor(value);
  throw new RangeError(`${name} value is out of range: it must be from ${least} to ${most}`);
}

// A copy of an object without its undefined properties, which is the form that resolvedOptions returns.
const definedOnly = (object) => Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));

const MAX_CACHED = 200;
const isPrimitive = (value) => value === null || (typeof value !== "object" && typeof value !== "function");

// Wraps `make(locales, options)` so that equal arguments give the same result, since a loop repeats them for each row.
// The cache is a tree of maps, with a level for each name and each value, which is quicker than joining them into a key.
function cached(make) {
  const RESULT = Symbol();
  let root = new Map();
  let count = 0;
  const child = (node, key) => node.get(key) ?? node.set(key, new Map()).get(key);

  // The place of these arguments in the tree, or undefined if they hold objects, whose meaning could change.
  function find(locales, options) {
    let node = root;
    if (isPrimitive(locales)) node = child(node, locales);
    else if (Array.isArray(locales) && locales.every(isPrimitive)) node = child(locales.reduce(child, child(node, Array)), Array);
    else return undefined;
    if (options === undefined) return node;
    if (options === null || Object.getPrototypeOf(options) !== Object.prototype) return undefined;
    for (const name in options) {
      const value = options[name];
      if (typeof value === "object") return undefined;
      node = child(child(node, name), value);
    }
    return node;
  }

  return (locales, options) => {
    const node = find(locales, options);
    let result = node?.get(RESULT);
    if (result) return result;
    if (++count % MAX_CACHED === 0) root = new Map();
    result = make(locales, options);
    node?.set(RESULT, result);
    return result;
  };
}

module.exports = { optionsObject, choice, flag, integer, definedOnly, cached };
