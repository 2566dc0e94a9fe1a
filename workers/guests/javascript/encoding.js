// TextEncoder and TextDecoder. UTF-8 is converted in encoding.c, and any other encoding by the library.

class TextEncoder {
  get encoding() { return "utf-8"; }

  encode(text = "") { return encodeUtf8(wellFormed(`${text}`)); }

  encodeInto(text, target) {
    if (className(target) !== "Uint8Array") throw new TypeError("encodeInto writes into a Uint8Array");
    // Each code unit takes at least a byte, so no more of them can fit. One more keeps a last surrogate pair whole.
    const bytes = encodeUtf8(wellFormed(`${text}`.slice(0, target.length + 1)));
    let written = Math.min(bytes.length, target.length);
    while ((bytes[written] & 0xc0) === 0x80) written--;
    const fitting = bytes.subarray(0, written);
    target.set(fitting);
    return { read: decodeUtf8(fitting, false).length, written };
  }
}

const UTF8_LABELS = ["utf-8", "utf8", "unicode-1-1-utf-8", "unicode11utf8", "unicode20utf8", "x-unicode20utf8"];
const NO_BYTES = new Uint8Array(0);

// The bytes of a buffer or a view, without a copy. A detached buffer has none.
function bytesOf(input) {
  if (ArrayBuffer.isView(input)) {
    const isEmpty = input.buffer.detached || input.byteLength === 0;
    return isEmpty ? NO_BYTES : new Uint8Array(input.buffer, input.byteOffset, input.byteLength);
  }
  const kind = className(input);
  if (kind === "ArrayBuffer" || kind === "SharedArrayBuffer") return input.detached ? NO_BYTES : new Uint8Array(input);
  throw new TypeError("decode takes an ArrayBuffer or a view of one");
}

function joinBytes(first, second) {
  const joined = new Uint8Array(first.length + second.length);
  joined.set(first);
  joined.set(second, first.length);
  return joined;
}

class TextDecoder {
  #fatal;
  #ignoreBOM;
  #other; // The decoder that does the work, if the encoding is not UTF-8.
  #unfinished = NO_BYTES; // The start of a character that the stream's next chunk may finish.
  #begun = false; // Whether the stream has given any text, after which U+FEFF is no byte order mark.

  constructor(label = "utf-8", options = undefined) {
    if (!UTF8_LABELS.includes(`${label}`.trim().toLowerCase())) {
      const OtherDecoder = fromLibrary("node/internal/other-encodings.js");
      try {
        this.#other = new OtherDecoder(label, options ?? undefined);
      } catch (problem) {
        if (problem.message !== "Unknown encoding") throw problem;
        throw new RangeError(`The "${label}" encoding is not supported; use a name such as utf-16le, windows-1252 or shift_jis`);
      }
    }
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding() { return this.#other?.encoding ?? "utf-8"; }
  get fatal() { return this.#fatal; }
  get ignoreBOM() { return this.#ignoreBOM; }

  decode(input = NO_BYTES, options = undefined) {
    const stream = Boolean(options?.stream);
    if (this.#other) return this.#other.decode(bytesOf(input), { stream });
    const bytes = this.#unfinished.length ? joinBytes(this.#unfinished, bytesOf(input)) : bytesOf(input);
    const end = stream ? bytes.length - unfinishedUtf8(bytes) : bytes.length;
    const begun = this.#begun;
    // The state is cleared first, so that a decoder which throws is left with nothing of the invalid bytes.
    this.#unfinished = NO_BYTES;
    this.#begun = stream && (begun || end > 0);
    const text = decodeUtf8(end < bytes.length ? bytes.subarray(0, end) : bytes, this.#fatal);
    if (end < bytes.length) this.#unfinished = bytes.slice(end);
    return text[0] === "\ufeff" && !begun && !this.#ignoreBOM ? text.slice(1) : text;
  }
}

define(globalThis, { TextEncoder, TextDecoder });
