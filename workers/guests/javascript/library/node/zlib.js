"use strict";
// node:zlib, from the package pako, which is a port of zlib.
const { anyToBytes } = require("./internal/codecs.js");
const { checkFunction, checkInteger, refuse, refuseOptions } = require("./internal/errors.js");
const { Buffer } = require("./buffer.js");

const constants = {
  Z_NO_COMPRESSION: 0, Z_BEST_SPEED: 1, Z_BEST_COMPRESSION: 9, Z_DEFAULT_COMPRESSION: -1,
  Z_DEFAULT_STRATEGY: 0, Z_FILTERED: 1, Z_HUFFMAN_ONLY: 2, Z_RLE: 3, Z_FIXED: 4,
};
const OPTIONS = ["level", "memLevel", "strategy", "windowBits", "dictionary", "chunkSize"];
const FAILURES = { 2: "Z_NEED_DICT", "-2": "Z_STREAM_ERROR", "-3": "Z_DATA_ERROR", "-5": "Z_BUF_ERROR" };
const failure = (errno, message) => Object.assign(new Error(message), { errno, code: FAILURES[errno] });

// For each format: whether it compresses, and how zlib is told the format along with the size of its window.
const FORMATS = {
  Deflate: [true, (bits) => bits],
  Inflate: [false, (bits) => bits],
  Gzip: [true, (bits) => bits + 16],
  Gunzip: [false, (bits) => bits + 16],
  DeflateRaw: [true, (bits) => -bits],
  InflateRaw: [false, (bits) => -bits],
  Unzip: [false, (bits) => bits + 32],
};

// Returns a function that takes the next bytes, and whether they are the last. Each piece of output goes to `onData`.
function start([compresses, windowBits], options, onData) {
  refuseOptions(options, "zlib", Object.keys(options ?? {}).filter((name) => !OPTIONS.includes(name)));
  const Engine = compresses ? require("./internal/deflate.js") : require("./internal/inflate.js");
  const settings = { ...options, windowBits: windowBits(options?.windowBits ?? 15) };
  const create = () => Object.assign(new Engine(settings), { onData: (bytes) => onData(Buffer.from(bytes)) });
  let engine = create();
  return (bytes, isLast) => {
    // A gzip file may be several joined together, and pako stops for good if one ends just where a chunk does.
    if (engine.ended && settings.windowBits > 15 && bytes[0]) engine = create();
    engine.push(bytes, isLast);
    if (engine.err) throw failure(engine.err, engine.msg);
    if (isLast && !engine.ended) throw failure(-5, "unexpected end of file");
  };
}

function convert(format, data, options) {
  const pieces = [];
  start(format, options, (piece) => pieces.push(piece))(anyToBytes(data, undefined, "buffer"), true);
  return Buffer.concat(pieces);
}

// Does the work, and calls back with its error or with its result.
function attempt(work, done) {
  let result;
  try {
    result = work();
  } catch (problem) {
    return done(problem);
  }
  done(null, result);
}

function createStream(format, options) {
  const push = start(format, options, (piece) => stream.push(piece));
  const stream = new (require("./stream.js").Transform)({
    transform: (chunk, _encoding, done) => attempt(() => push(chunk, false), done),
    flush: (done) => attempt(() => push(new Uint8Array(0), true), done),
  });
  return stream;
}

exports.constants = constants;
exports.crc32 = (data, previous = 0) => {
  const bytes = anyToBytes(data, undefined, "data");
  return require("./internal/crc32.js")(checkInteger("value", previous, 0, 2 ** 32 - 1), bytes, bytes.length, 0) >>> 0;
};
for (const [name, format] of Object.entries(FORMATS)) {
  const verb = name[0].toLowerCase() + name.slice(1);
  exports[`${verb}Sync`] = (data, options) => convert(format, data, options);
  exports[`create${name}`] = (options) => createStream(format, options);
  exports[verb] = (data, ...rest) => {
    const callback = checkFunction("callback", rest.pop());
    attempt(() => convert(format, data, rest[0]), (...outcome) => internals.setImmediate(callback, ...outcome));
  };
}
for (const name of ["BrotliCompress", "BrotliDecompress", "ZstdCompress", "ZstdDecompress"]) {
  const verb = name[0].toLowerCase() + name.slice(1);
  refuse(exports, "zlib", `${verb} ${verb}Sync create${name}`, "there are only gzip and deflate");
}
