"use strict";
// Deep equality by the rules of node:assert. It is loose (as `deepEqual`) or strict (as `deepStrictEqual`).
const { className, compareBytes } = internals;
const { propertyIsEnumerable, toString } = Object.prototype;

const isObject = (value) => typeof value === "object" && value !== null;
const kindOf = (value) => (className(value) === "Proxy" ? "Object" : className(value));
const bytesOf = (value) => (ArrayBuffer.isView(value) ? new Uint8Array(value.buffer, value.byteOffset, value.byteLength) : new Uint8Array(value));

class Comparison {
  #strict;
  #open = new Map(); // For each object on the left, those on the right that it is being compared with.

  constructor(strict) { this.#strict = strict; }

  equal(a, b) {
    if (Object.is(a, b)) return true;
    // oxlint-disable-next-line eqeqeq
    if (!isObject(a) || !isObject(b)) return !this.#strict && !isObject(a) && !isObject(b) && a == b;
    if (this.#strict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
    if (toString.call(a) !== toString.call(b)) return false;
    // A pair that is met again inside itself is a cycle, and is equal unless something else differs.
    const partners = this.#open.get(a) ?? [];
    if (partners.includes(b)) return true;
    this.#open.set(a, [...partners, b]);
    const same = this.#sameContents(a, b) && this.#sameProperties(a, b);
    if (partners.length) this.#open.set(a, partners);
    else this.#open.delete(a);
    return same;
  }

  // Compares what an object holds apart from its enumerable properties.
  #sameContents(a, b) {
    if (Array.isArray(a) || Array.isArray(b)) return Array.isArray(a) && Array.isArray(b) && a.length === b.length;
    const kind = kindOf(a);
    if (kind !== kindOf(b)) return false;
    if (!this.#strict && kind.startsWith("Float")) return a.length === b.length && a.every((item, at) => item === b[at]);
    if (ArrayBuffer.isView(a) || kind.endsWith("ArrayBuffer")) return compareBytes(bytesOf(a), bytesOf(b)) === 0;
    switch (kind) {
      case "Date": case "Number": case "String": case "Boolean": case "BigInt": case "Symbol":
        return Object.is(a.valueOf(), b.valueOf());
      case "RegExp":
        return a.source === b.source && a.flags === b.flags && a.lastIndex === b.lastIndex;
      case "Error":
        return ["name", "message", "cause", "errors"].every((name) => name in a === name in b && this.equal(a[name], b[name]));
      case "Map": case "Set":
        return a.size === b.size && this.#sameEntries(a, b, kind === "Map");
      case "WeakMap": case "WeakSet": case "Promise":
        return false;
      default:
        return !["URL", "URLSearchParams"].includes(a[Symbol.toStringTag]) || `${a}` === `${b}`;
    }
  }

  // Entries with the very same key pair off first. Each of the rest must then find an equal one, in any order.
  #sameEntries(a, b, isMap) {
    const unpaired = (from, other) => [...from.entries()].filter(([key]) => !other.has(key) || differing.has(key));
    const differing = new Set(isMap ? [...a.keys()].filter((key) => b.has(key) && !this.equal(a.get(key), b.get(key))) : []);
    const candidates = unpaired(b, a);
    return unpaired(a, b).every(([key, value]) => {
      const at = candidates.findIndex((entry) => this.equal(key, entry[0]) && (!isMap || this.equal(value, entry[1])));
      return at >= 0 && candidates.splice(at, 1);
    });
  }

  #keysOf(object) {
    const names = Object.keys(object).slice(ArrayBuffer.isView(object) ? object.length : 0);
    return this.#strict ? names.concat(Object.getOwnPropertySymbols(object).filter((key) => propertyIsEnumerable.call(object, key))) : names;
  }

  #sameProperties(a, b) {
    const keys = this.#keysOf(a);
    return keys.length === this.#keysOf(b).length && keys.every((key) => propertyIsEnumerable.call(b, key) && this.equal(a[key], b[key]));
  }
}

module.exports = (a, b, strict) => new Comparison(strict).equal(a, b);
