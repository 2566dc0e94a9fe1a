// Values as text: leniently for people (`show`), and faithfully or not at all for programs (`toJson`).
// The prelude's files become the body of one function, whose parameters are the functions in natives.h.

// Taken now, so that a script which replaces a built-in still gets its answer out.
const { parse, stringify, rawJSON } = JSON;
const { isArray } = Array;
const { getPrototypeOf, defineProperty, keys, prototype: plain } = Object;
const { isFinite } = Number;
const { Map, Set } = globalThis;
const method = (fn) => Function.prototype.call.bind(fn);
const wellFormed = method(String.prototype.toWellFormed);
const classOf = method(plain.toString);
const kindOf = (value) => classOf(value).slice(8, -1);

function define(target, properties) {
  for (const name of keys(properties)) {
    defineProperty(target, name, { value: properties[name], writable: true, configurable: true });
  }
}

class Unfit extends TypeError {}

function faithful(key, value) {
  switch (typeof value) {
    case "number":
      if (isFinite(value)) return value;
      throw new Unfit(`${value} has no JSON form`);
    case "bigint":
      return rawJSON(`${value}`);
    case "function":
    case "symbol":
      throw new Unfit(`a ${typeof value} has no JSON form`);
    case "object":
      if (value === null) {
        if (this[key] instanceof Date) throw new Unfit("an invalid Date has no JSON form");
      } else if (!isArray(value) && getPrototypeOf(value) !== plain && kindOf(value) !== "Object") {
        const advice = value instanceof Promise ? "await it" : "convert to an array or a plain object";
        throw new Unfit(`${kindOf(value)} objects have no JSON form; ${advice}`);
      }
  }
  return value;
}

const replacer = skipPlainData(faithful);
const toJson = (value) => stringify(value, replacer);

// JSON.stringify would put the keys of an object that are whole numbers first, so a proxy gives them in the Map's order.
function mapAsObject(map) {
  const names = [...map.keys()];
  if (!names.every((name) => typeof name === "string")) {
    throw new Unfit("a Map whose keys are not all text has no JSON form; use [...map] or Object.fromEntries(map)");
  }
  const object = Object.fromEntries(map);
  return keys(object).every((name, at) => name === names[at]) ? object : new Proxy(object, { ownKeys: () => names });
}

let converted; // What each Set and Map has become, so that JSON.stringify can recognise a cycle through one.
const collectionReplacer = skipPlainData(function (key, value) {
  if (!(value instanceof Set || value instanceof Map)) return faithful.call(this, key, value);
  converted ??= new Map();
  if (!converted.has(value)) converted.set(value, value instanceof Set ? [...value] : mapAsObject(value));
  return converted.get(value);
});

// As `toJson`, except that a Set is an array, and a Map with text keys is an object.
function toJsonWithCollections(value) {
  converted = undefined;
  return stringify(value, collectionReplacer);
}

// Integers that a double would round become BigInts.
const LONG_NUMBER = /\d{16}/;
function keepDigits(key, value, { source }) {
  const rounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return rounded ? BigInt(source) : value;
}
const fromJson = (text) => (LONG_NUMBER.test(text) ? parse(text, keepDigits) : parse(text));

function inspect(value, parents) {
  if (typeof value === "string") return stringify(value);
  if (typeof value === "function") return `[Function ${value.name || "(anonymous)"}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (parents.includes(value)) return "[Circular]";
  const kind = kindOf(value);
  if (value instanceof Error || kind === "RegExp") return String(value);
  const inner = (item) => inspect(item, [...parents, value]);
  if (typeof value.toJSON === "function") return inner(value.toJSON());
  if (isArray(value)) return `[${Array.from(value, inner)}]`;
  if (kind === "Map" || kind === "URLSearchParams") return `${kind}{${Array.from(value, ([key, item]) => `${inner(key)}=>${inner(item)}`)}}`;
  if (kind === "Set" || ArrayBuffer.isView(value)) return `${kind}[${Array.from(value, inner)}]`;
  return `${kind === "Object" ? "" : kind}{${keys(value).map((key) => `${stringify(key)}:${inner(value[key])}`)}}`;
}

function show(value) {
  if (typeof value === "string") return value;
  if (typeof value !== "object") return inspect(value, []);
  try {
    return toJson(value) ?? "undefined";
  } catch {
    return inspect(value, []);
  }
}

const PLACEHOLDER = /%[sdifjoOc%]/g;
function showAll(values) {
  let next = 1;
  let line = values.length ? show(values[0]) : "";
  if (values.length > 1 && typeof values[0] === "string" && line.includes("%")) {
    line = line.replace(PLACEHOLDER, (mark) => {
      if (mark === "%%") return "%";
      if (next >= values.length) return mark;
      const value = values[next++];
      return mark === "%c" ? "" : show(mark === "%i" ? parseInt(value) : mark === "%f" ? parseFloat(value) : value);
    });
  }
  while (next < values.length) line += " " + show(values[next++]);
  return line;
}
