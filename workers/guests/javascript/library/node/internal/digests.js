"use strict";
// Digests and HMAC over plain bytes, for node:crypto and for the global `crypto`.
const { digestStart, digestUpdate, digestResult } = internals;

const ALGORITHMS = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"]; // digest.c has these in the same order.
const blockBytes = (algorithm) => (algorithm === "sha384" || algorithm === "sha512" ? 128 : 64);
const start = (algorithm) => digestStart(ALGORITHMS.indexOf(algorithm));

// Feeds the bytes to a digest's state, and returns its result.
function finish(state, bytes) {
  digestUpdate(state, bytes);
  return digestResult(state);
}

const digest = (algorithm, bytes) => finish(start(algorithm), bytes);

// The states of HMAC's inner and outer digests once they have taken in the key (RFC 2104).
function startHmac(algorithm, key) {
  const block = new Uint8Array(blockBytes(algorithm));
  block.set(key.length > block.length ? digest(algorithm, key) : key);
  return [0x36, 0x5c].map((pad) => {
    const state = start(algorithm);
    digestUpdate(state, block.map((byte) => byte ^ pad));
    return state;
  });
}

// The states are left as they are, so they can sign again.
const hmac = ([inner, outer], bytes) => finish(outer.slice(), finish(inner.slice(), bytes));

// This takes as long wherever the two differ. They must be of one length.
function equalBytes(first, second) {
  let difference = 0;
  for (let at = 0; at < first.length; at++) difference |= first[at] ^ second[at];
  return difference === 0;
}

module.exports = { ALGORITHMS, blockBytes, start, finish, digest, startHmac, hmac, equalBytes };
