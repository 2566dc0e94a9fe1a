"use strict";
// The class URL. core-js does its parsing, but takes a quarter of a millisecond, which is too long for each line of a
// log. So a web address that is already in its normal form, as most are, is only taken apart by a pattern.
const { coded } = require("./errors.js");
const { URLSearchParams, attach } = require("./search-params.js");

const PARTS = ["href", "origin", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"];
// The host is a name whose last label starts with a letter, or else four numbers up to 255 with no leading zeros. No
// character here is one that gets escaped.
const NORMAL = /^(https?:)\/\/((?:[a-z\d_-]+\.)*[a-z][a-z\d_-]*|(?:(?:25[0-5]|(?:2[0-4]|1\d|[1-9])?\d)\b\.?){4}(?<!\.))(?::([1-9]\d{0,3}))?(\/[\w!$%&'()*+,./:;=@~-]*)?(\?[\w!$%&()*+,./:;=?@[\]|~-]+)?(#[\w!$%&'()*+,./:;=?@~-]+)?$/;

function parseNormal(text) {
  const found = NORMAL.exec(text);
  if (!found) return undefined;
  const { 1: protocol, 2: hostname, 3: port = "", 4: pathname = "/", 5: search = "", 6: hash = "" } = found;
  const mayHaveDots = pathname.includes("/.") || pathname.includes("/%2");
  if (mayHaveDots || hostname.includes("xn--") || port === "80" || port === "443") return undefined;
  const host = port ? `${hostname}:${port}` : hostname;
  const origin = `${protocol}//${host}`;
  return { href: origin + pathname + search + hash, origin, protocol, username: "", password: "", host, hostname, port, pathname, search, hash };
}

let lastBase = {}; // A loop mostly gives the same base each time.

// Resolves a reference against a base, or returns undefined unless both are in their normal form.
function resolveNormal(text, base) {
  if (lastBase.text !== base) lastBase = { text: base, parts: parseNormal(base) };
  if (!lastBase.parts) return undefined;
  const { protocol, origin, pathname, search } = lastBase.parts;
  if (text.startsWith("//")) return parseNormal(protocol + text);
  if (text.startsWith("/")) return parseNormal(origin + text);
  if (text.startsWith("?")) return parseNormal(origin + pathname + text);
  if (text === "" || text.startsWith("#")) return parseNormal(origin + pathname + search + text);
  if (text.includes(":")) return parseNormal(text);
  return parseNormal(origin + pathname.slice(0, pathname.lastIndexOf("/") + 1) + text);
}

// Changes one part, or returns undefined unless the address is in its normal form both before and after.
function changeNormal(href, part, value) {
  const before = parseNormal(href);
  if (!before) return undefined;
  const { protocol, hostname, port, pathname, search, hash } = { ...before, [part]: value };
  const after = parseNormal(`${protocol}//${hostname}${port && `:${port}`}${pathname}${search}${hash}`);
  return after?.[part] === value ? after : undefined;
}

// Returns core-js's URL, or undefined if the text is not valid.
function parseFully(text, base) {
  const CoreURL = require("./packages/core-js-pure/web/url.js");
  try {
    return new CoreURL(text, base);
  } catch (problem) {
    if (problem instanceof TypeError) return undefined;
    throw problem;
  }
}

// Returns an object with each of the PARTS.
function parse(input, base) {
  const text = `${input}`;
  const baseText = base === undefined ? undefined : `${base}`;
  const parts = (baseText === undefined ? parseNormal(text) : resolveNormal(text, baseText)) ?? parseFully(text, baseText);
  if (parts) return parts;
  throw Object.assign(coded(TypeError, "ERR_INVALID_URL", "Invalid URL"), { input: text });
}

class URL {
  #parts;
  #params;
  #isStale = false; // Whether #params has changed since #parts last took its query.

  constructor(input, base = undefined) { this.#parts = parse(input, base); }

  static parse(input, base = undefined) {
    try {
      return new URL(input, base);
    } catch (problem) {
      if (problem.code === "ERR_INVALID_URL") return null;
      throw problem;
    }
  }

  static canParse(input, base = undefined) { return URL.parse(input, base) !== null; }

  #get(part) {
    if (this.#isStale) {
      this.#isStale = false;
      // A query from URLSearchParams needs no more escaping, so it only has to take the place of the old one.
      const { href } = this.#parts;
      const query = `${this.#params}`;
      this.#parts = parse(href.slice(0, href.search(/[?#]|$/)) + (query && `?${query}`) + href.slice(href.search(/#|$/)));
    }
    return this.#parts[part];
  }

  #set(part, given) {
    const value = `${given}`;
    const href = this.#get("href");
    if (part === "href") this.#parts = parse(value);
    else this.#parts = changeNormal(href, part, value) ?? Object.assign(parseFully(href), { [part]: value });
    if (this.#params && (part === "href" || part === "search")) this.#attach(this.#params);
  }

  #attach(params) { return attach(params, this.#parts.search, () => (this.#isStale = true)); }

  static {
    for (const part of PARTS) {
      const set = part === "origin" ? undefined : function (value) { this.#set(part, value); };
      Object.defineProperty(this.prototype, part, { get() { return this.#get(part); }, set, enumerable: true, configurable: true });
    }
  }

  get searchParams() { return (this.#params ??= this.#attach(new URLSearchParams())); }
  toString() { return this.href; }
  toJSON() { return this.href; }
  get [Symbol.toStringTag]() { return "URL"; }

  [Symbol.for("nodejs.util.inspect.custom")](_depth, options, inspect) {
    const shown = PARTS.toSpliced(-1, 0, "searchParams").map((part) => [part, this[part]]);
    return inspect(Object.assign(new (class URL {})(), Object.fromEntries(shown)), options);
  }
}

module.exports = { URL, URLSearchParams };
