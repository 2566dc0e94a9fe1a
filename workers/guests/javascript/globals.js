// The globals of Node and of the web that come from the library. Each loads at its first use.

Object.assign(internals, { fillRandom, exitJob, memoryInUse, digestStart, digestUpdate, digestResult });
Object.assign(internals, { decodeLatin1, decodeUtf16, encodeUtf16, compareBytes, findBytes });
// A script's own top-level names hide the globals from the library too, so the library gets these directly.
Object.assign(internals, { defineLazily, setTimeout, setInterval, setImmediate, clearTimeout, beforeTimers });
Object.assign(internals, { TextEncoder, TextDecoder, console, performance: globalThis.performance });

define(globalThis, { global: globalThis });
defineLazily(globalThis, {
  process: () => fromLibrary("node/process.js"),
  Buffer: () => fromLibrary("node/buffer.js").Buffer,
  URL: () => fromLibrary("node/internal/web-url.js").URL,
  URLSearchParams: () => fromLibrary("node/internal/search-params.js").URLSearchParams,
  crypto: () => fromLibrary("node/internal/web-crypto.js"),
  AbortController: () => fromLibrary("node/internal/abort.js").AbortController,
  AbortSignal: () => fromLibrary("node/internal/abort.js").AbortSignal,
});
