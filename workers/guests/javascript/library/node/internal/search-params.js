"use strict";
// URLSearchParams, by the URL Standard. It is apart from URL, and needs none of core-js, so that it loads quickly.
const { coded } = require("./errors.js");
const { decodeUtf8 } = internals;

const toText = (value) => `${value}`.toWellFormed();

function decode(text) {
  const spaced = text.replaceAll("+", " ");
  if (!spaced.includes("%")) return spaced;
  // Unlike decodeURIComponent, this keeps a stray percent sign, and replaces bytes that are not UTF-8.
  return spaced.replace(/(?:%[\da-f]{2})+/gi, (run) => decodeUtf8(Uint8Array.fromHex(run.replaceAll("%", "")), false));
}

const encodeMark = (mark) => (mark === "%20" ? "+" : `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
const encode = (text) => encodeURIComponent(text).replace(/%20|[!'()~]/g, encodeMark);

function parse(query) {
  return query.replace(/^\?/, "").split("&").filter(Boolean).map((field) => {
    const at = field.indexOf("=");
    return at < 0 ? [decode(field), ""] : [decode(field.slice(0, at)), decode(field.slice(at + 1))];
  });
}

function toPair(given) {
  const pair = typeof given === "object" && given?.[Symbol.iterator] ? Array.from(given, toText) : [];
  if (pair.length === 2) return pair;
  throw coded(TypeError, "ERR_INVALID_TUPLE", "Each query pair must be an iterable [name, value] tuple");
}

// Tests a pair for this name, and for this value if there is one.
function matching(name, value) {
  const [wantedName, wantedValue] = [toText(name), toText(value)];
  return (pair) => pair[0] === wantedName && (value === undefined || pair[1] === wantedValue);
}

let attach; // This is set inside the class, whose private fields it needs.

class URLSearchParams {
  #pairs;
  #onChange;

  static {
    // Makes these the parameters of a URL: they take its query, and tell it of each later change.
    attach = (params, query, onChange) => {
      params.#pairs = parse(query);
      params.#onChange = onChange;
      return params;
    };
  }

  constructor(given = "") {
    if (given === null || typeof given !== "object") this.#pairs = parse(toText(given ?? ""));
    else this.#pairs = Array.from(given[Symbol.iterator] ? given : Object.entries(given), toPair);
  }

  #change(pairs) {
    this.#pairs = pairs;
    this.#onChange?.();
  }

  get size() { return this.#pairs.length; }
  get(name) { return this.#pairs.find(matching(name))?.[1] ?? null; }
  getAll(name) { return this.#pairs.filter(matching(name)).map((pair) => pair[1]); }
  has(name, value = undefined) { return this.#pairs.some(matching(name, value)); }

  append(name, value) {
    this.#pairs.push([toText(name), toText(value)]);
    this.#onChange?.();
  }

  set(name, value) {
    const matches = matching(name);
    const first = this.#pairs.findIndex(matches);
    if (first < 0) return this.append(name, value);
    this.#pairs[first][1] = toText(value);
    this.#change(this.#pairs.filter((pair, at) => at === first || !matches(pair)));
  }

  delete(name, value = undefined) {
    const matches = matching(name, value);
    this.#change(this.#pairs.filter((pair) => !matches(pair)));
  }

  sort() { this.#change(this.#pairs.toSorted(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0))); }

  // These go by position, so they see the changes that are made meanwhile.
  *entries() { for (let at = 0; at < this.#pairs.length; at++) yield [...this.#pairs[at]]; }
  *keys() { for (const [name] of this) yield name; }
  *values() { for (const [, value] of this) yield value; }
  [Symbol.iterator]() { return this.entries(); }
  forEach(callback, self = undefined) { for (const [name, value] of this) callback.call(self, value, name, this); }

  toString() { return this.#pairs.map(([name, value]) => `${encode(name)}=${encode(value)}`).join("&"); }
  get [Symbol.toStringTag]() { return "URLSearchParams"; }

  [Symbol.for("nodejs.util.inspect.custom")](_depth, options, inspect) {
    const pairs = this.#pairs.map((pair) => pair.map((text) => inspect(text, options)).join(" => "));
    return pairs.length ? `URLSearchParams { ${pairs.join(", ")} }` : "URLSearchParams {}";
  }
}

module.exports = { URLSearchParams, attach };
