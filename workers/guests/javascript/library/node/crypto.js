"use strict";
// node:crypto: digests, HMAC and random values.
const { toBytes, anyToBytes, fromBytes, isEncoding } = require("./internal/codecs.js");
const { coded, wrongType, checkFunction, checkInteger, unsupported, refuse, refuseOptions } = require("./internal/errors.js");
const { ALGORITHMS, start, finish, digest, startHmac, hmac, equalBytes } = require("./internal/digests.js");
const webcrypto = require("./internal/web-crypto.js");
const { digestUpdate, digestResult, fillRandom, setImmediate } = internals;

function toAlgorithm(given) {
  if (typeof given !== "string") throw wrongType("algorithm", "of type string", given);
  const name = ALGORITHMS.includes(given) ? given : given.toLowerCase().replace(/^rsa-/, "").replace(/^sha-/, "sha");
  if (ALGORITHMS.includes(name)) return name;
  throw unsupported(`the digest ${given}`, `use one of ${ALGORITHMS.join(", ")}`);
}

// As in Node, a name that is no encoding gives a Buffer.
const encode = (bytes, encoding) => fromBytes(bytes, isEncoding(encoding) && encoding);

// A digest, or with an outer state an HMAC.
class Hash {
  #state;
  #outer;

  constructor(state, outer) {
    this.#state = state;
    this.#outer = outer;
  }

  #live() {
    if (!this.#state) throw coded(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
    return this.#state;
  }

  update(data, encoding) {
    digestUpdate(this.#live(), toBytes(data, encoding));
    return this;
  }

  digest(encoding) {
    const inner = digestResult(this.#live());
    this.#state = undefined;
    return encode(this.#outer ? finish(this.#outer.slice(), inner) : inner, encoding);
  }

  copy() { return new Hash(this.#live().slice(), this.#outer); }
}

// In Node a hash is also a stream. Few scripts use it as one, so the stream is made when one of its methods is called.
const streams = new WeakMap();

function streamOf(hash) {
  if (!streams.has(hash)) {
    const transform = (chunk, _encoding, done) => done(void hash.update(chunk));
    // The digest is of a copy, since a script may still ask for it once the stream has ended.
    const flush = (done) => done(null, hash.copy().digest());
    streams.set(hash, new (require("./stream.js").Transform)({ transform, flush }));
  }
  return streams.get(hash);
}

for (const name of "write end read pipe setEncoding on once emit prependListener removeListener listenerCount destroy".split(" ")) {
  Hash.prototype[name] = function (...values) {
    const stream = streamOf(this);
    const result = stream[name](...values);
    return result === stream ? this : result;
  };
}
for (const name of ["_readableState", "_writableState", "readable", "writable"]) {
  Object.defineProperty(Hash.prototype, name, { get() { return streamOf(this)[name]; } });
}

function randomFillSync(buffer, offset = 0, size = undefined) {
  const bytes = anyToBytes(buffer, undefined, "buffer");
  const unit = buffer.BYTES_PER_ELEMENT ?? 1;
  const from = checkInteger("offset", offset * unit, 0, bytes.length);
  fillRandom(bytes.subarray(from, size === undefined ? size : from + checkInteger("size", size * unit, 0, bytes.length - from)));
  return buffer;
}

const randomBytes = (size) => fromBytes(randomFillSync(new Uint8Array(checkInteger("size", size, 0, 2 ** 31 - 1))));

function randomInt(...bounds) {
  const [min, max] = bounds[1] === undefined ? [0, bounds[0]] : bounds;
  checkInteger("min", min, -Number.MAX_SAFE_INTEGER);
  const range = checkInteger("max - min", checkInteger("max", max, min + 1) - min, 1, 2 ** 48 - 1);
  // A draw beyond the last whole multiple of the range would favour the low numbers, so it is made again.
  const bytes = new Uint8Array(6);
  for (;;) {
    fillRandom(bytes);
    const drawn = bytes.reduce((sum, byte) => sum * 256 + byte);
    if (drawn < 2 ** 48 - (2 ** 48 % range)) return min + (drawn % range);
  }
}

// RFC 8018, section 5.2.
function pbkdf2Sync(password, salt, iterations, length, algorithm) {
  const key = startHmac(toAlgorithm(algorithm), anyToBytes(password, undefined, "password"));
  const first = new Uint8Array([...anyToBytes(salt, undefined, "salt"), 0, 0, 0, 0]);
  const derived = new Uint8Array(checkInteger("keylen", length, 0, 2 ** 31 - 1));
  checkInteger("iterations", iterations, 1, 2 ** 31 - 1);
  for (let block = 1, at = 0; at < length; block++) {
    new DataView(first.buffer).setUint32(first.length - 4, block);
    let last = hmac(key, first);
    const sum = new Int32Array(last.buffer.slice());
    for (let round = 1; round < iterations; round++) {
      const words = new Int32Array((last = hmac(key, last)).buffer);
      for (let word = 0; word < sum.length; word++) sum[word] ^= words[word];
    }
    derived.set(new Uint8Array(sum.buffer).subarray(0, length - at), at);
    at += last.length;
  }
  return fromBytes(derived);
}

function timingSafeEqual(...buffers) {
  const [first, second] = [0, 1].map((index) => {
    if (typeof buffers[index] === "string") throw wrongType(`buf${index + 1}`, "an instance of ArrayBuffer, Buffer, TypedArray, or DataView", buffers[index]);
    return anyToBytes(buffers[index], undefined, `buf${index + 1}`);
  });
  if (first.length === second.length) return equalBytes(first, second);
  throw coded(RangeError, "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH", "Input buffers must have the same byte length");
}

const withCallback = (call) => (...values) => {
  const callback = checkFunction("callback", values.pop());
  setImmediate(callback, null, call(...values));
};
const withOptionalCallback = (call) => (...values) => (typeof values.at(-1) === "function" ? withCallback(call) : call)(...values);

module.exports = {
  ...webcrypto,
  webcrypto,
  createHash(algorithm, options) {
    refuseOptions(options, "createHash", Object.keys(options ?? {}));
    return new Hash(start(toAlgorithm(algorithm)));
  },
  createHmac(algorithm, key, options) {
    const { encoding, ...others } = options ?? {};
    refuseOptions(others, "createHmac", Object.keys(others));
    return new Hash(...startHmac(toAlgorithm(algorithm), anyToBytes(key, encoding, "key")));
  },
  hash: (algorithm, data, output) => fromBytes(digest(toAlgorithm(algorithm), toBytes(data)), typeof output === "string" ? output : (output?.outputEncoding ?? "hex")),
  getHashes: () => [...ALGORITHMS],
  timingSafeEqual,
  randomBytes: withOptionalCallback(randomBytes),
  randomInt: withOptionalCallback(randomInt),
  randomFillSync,
  randomFill: withCallback(randomFillSync),
  pbkdf2Sync,
  pbkdf2: withCallback(pbkdf2Sync),
};
const CIPHERS = "createCipheriv createDecipheriv publicEncrypt privateDecrypt createSign createVerify sign verify";
const KEYS = "generateKeyPair generateKeyPairSync createPublicKey createPrivateKey createECDH createDiffieHellman";
refuse(module.exports, "crypto", `${CIPHERS} ${KEYS}`, "there are only digests, HMAC, PBKDF2 and random values");
refuse(module.exports, "crypto", "scrypt scryptSync hkdf hkdfSync", "use pbkdf2Sync");
refuse(module.exports, "crypto", "createSecretKey", "give the key as a string or a Buffer");
