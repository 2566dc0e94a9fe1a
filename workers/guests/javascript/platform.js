// Globals that scripts expect from Node and browsers, and that QuickJS lacks.

function structuredClone(root) {
  const copies = new Map();
  function copy(value) {
    const type = typeof value;
    if (type === "function" || type === "symbol") throw new DOMException(`a ${type} cannot be cloned`, "DataCloneError");
    if (type !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    const kind = kindOf(value);
    const twin = blank(value, kind);
    copies.set(value, twin);
    if (kind === "Map") for (const [key, item] of value) twin.set(copy(key), copy(item));
    else if (kind === "Set") for (const item of value) twin.add(copy(item));
    else if (kind === "Error") define(twin, { stack: value.stack, ...("cause" in value && { cause: copy(value.cause) }) });
    else if (kind === "Array" || kind === "Object") {
      for (const key of keys(value)) {
        defineProperty(twin, key, { value: copy(value[key]), writable: true, enumerable: true, configurable: true });
      }
    }
    return twin;
  }
  function blank(value, kind) {
    switch (kind) {
      case "Object": return {};
      case "Array": return new Array(value.length);
      case "Map": return new Map();
      case "Set": return new Set();
      case "Date": return new Date(value.getTime());
      case "RegExp": return new RegExp(value.source, value.flags);
      case "ArrayBuffer": return value.slice(0);
      case "Boolean": case "Number": case "String": case "BigInt": return Object(value.valueOf());
      case "Error": return new (globalThis[value.name]?.prototype instanceof Error ? globalThis[value.name] : Error)(value.message);
    }
    if (!ArrayBuffer.isView(value)) throw new DOMException(`${kind} objects cannot be cloned`, "DataCloneError");
    return new globalThis[kind](copy(value.buffer), value.byteOffset, value.length ?? value.byteLength);
  }
  return copy(root);
}

class TextEncoder {
  get encoding() { return "utf-8"; }
  encode(text = "") { return encode(wellFormed(`${text}`)); }
  encodeInto(text, target) {
    const bytes = this.encode(text);
    let written = Math.min(bytes.length, target.length);
    while ((bytes[written] & 0xc0) === 0x80) written--;
    target.set(bytes.subarray(0, written));
    return { read: written && decode(bytes.subarray(0, written)).length, written };
  }
}

// How many of these bytes come before a character that they leave unfinished.
function wholeCharacters(bytes) {
  for (let back = 1; back <= 3 && back <= bytes.length; back++) {
    const byte = bytes[bytes.length - back];
    if (byte < 0x80) break;
    if (byte >= 0xc0) return Math.clz32(~byte << 24) > back ? bytes.length - back : bytes.length;
  }
  return bytes.length;
}

class TextDecoder {
  #held = [];
  #begun = false;
  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label.trim())) throw new RangeError(`TextDecoder has only utf-8 here, not ${label}`);
    define(this, { encoding: "utf-8", fatal, ignoreBOM });
  }
  decode(input = new ArrayBuffer(0), { stream = false } = {}) {
    const isView = ArrayBuffer.isView(input);
    if (!isView && kindOf(input) !== "ArrayBuffer") throw new TypeError("decode takes an ArrayBuffer or a view of one");
    const given = isView ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength) : new Uint8Array(input);
    const all = new Uint8Array(this.#held.length + given.length);
    all.set(this.#held);
    all.set(given, this.#held.length);
    const bytes = all.subarray(0, stream ? wholeCharacters(all) : all.length);
    this.#held = all.slice(bytes.length);
    const text = bytes.length ? wellFormed(decode(bytes)) : "";
    if (this.fatal && text.includes("\ufffd") && encode(text).some((byte, at) => byte !== bytes[at])) {
      throw new TypeError("The encoded data was not valid for encoding utf-8");
    }
    const dropMark = !this.ignoreBOM && !this.#begun && text[0] === "\ufeff";
    this.#begun = stream && (this.#begun || text !== "");
    return dropMark ? text.slice(1) : text;
  }
}

// QuickJS ignores locales and their options, which would give a wrong answer silently.
function refuseLocales(prototype, names, position = 0) {
  for (const name of names) {
    const original = prototype[name];
    define(prototype, {
      [name](...given) {
        if (given[position] === undefined && given[position + 1] === undefined) return original.apply(this, given);
        throw new RangeError(`${name} cannot take a locale or options, as there is no Intl here; format it yourself`);
      },
    });
  }
}
for (const type of [Number, BigInt, Array, getPrototypeOf(Uint8Array)]) refuseLocales(type.prototype, ["toLocaleString"]);
refuseLocales(Date.prototype, ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]);
refuseLocales(String.prototype, ["toLocaleLowerCase", "toLocaleUpperCase"]);

// As locales agree to: by letters first, then by accents, then small before capital. QuickJS would put "C" before "a".
const order = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const ACCENTS = /[\u0300-\u036f]/g;
define(String.prototype, {
  localeCompare(other) {
    const [a, b] = [`${this}`.normalize("NFD"), `${other}`.normalize("NFD")];
    const [smallA, smallB] = [a.toLowerCase(), b.toLowerCase()];
    return order(smallA.replace(ACCENTS, ""), smallB.replace(ACCENTS, "")) || order(smallA, smallB) || order(b, a);
  },
});
refuseLocales(String.prototype, ["localeCompare"], 1);

define(uniform, { name: "random" });
define(Math, { random: uniform });
define(globalThis, { structuredClone, TextEncoder, TextDecoder });
