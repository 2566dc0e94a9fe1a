"use strict";
// node:fs, over the script's private file system. Each call does its work at once; only its answer may come later.
const { fromBytes } = require("./internal/codecs.js");
const { checkFunction, refuse } = require("./internal/errors.js");
const { constants, toPath } = require("./internal/file-calls.js");
const tree = require("./internal/file-tree.js");
const { setImmediate, fsStat, defineLazily } = internals;

const calls = { ...require("./internal/file-contents.js"), ...tree.calls };
calls.glob = (patterns, options) => require("./internal/glob.js").glob(patterns, options);
refuse(calls, "fs", "link symlink readlink", "there are no links, so copy the file");
refuse(calls, "fs", "chmod fchmod chown fchown lchown", "files have no owners or permissions, so leave this call out");
refuse(calls, "fs", "opendir", "use readdirSync(folder, { withFileTypes: true })");
refuse(calls, "fs", "readv writev", "read or write one buffer at a time");

const fs = { constants, ...tree.classes };
refuse(fs, "fs", "watch watchFile", "nothing but the script changes its files");

// `answer` gives the arguments of the callback that follow the error.
const withCallback = (call, answer = (result) => (result === undefined ? [] : [result])) => (...values) => {
  const callback = checkFunction("cb", values.pop());
  try {
    setImmediate(callback, null, ...answer(call(...values), values));
  } catch (problem) {
    if (problem instanceof TypeError || problem.code === "ERR_OUT_OF_RANGE") throw problem;
    setImmediate(callback, problem);
  }
};

for (const name of Object.keys(calls)) {
  fs[`${name}Sync`] = calls[name];
  fs[name] = withCallback(calls[name]);
}

// Unlike readSync, the other forms of `read` may be given their buffer among the options, or none.
function readInto(fd, ...rest) {
  if (!ArrayBuffer.isView(rest[0])) rest = [rest[0]?.buffer ?? fromBytes(new Uint8Array(16384)), rest[0]];
  return [calls.read(fd, ...rest), rest[0]];
}

const streams = () => require("./internal/file-streams.js");
const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");
const closeThen = fs.close;

Object.assign(fs, {
  read: withCallback(readInto, (result) => result),
  write: withCallback(calls.write, (count, values) => [count, values[1]]),
  close: (fd, callback) => (callback ? closeThen(fd, callback) : calls.close(fd)),
  existsSync(path) {
    try {
      return typeof fsStat(toPath(path)) !== "string";
    } catch {
      return false;
    }
  },
  exists: (path, callback) => void setImmediate(checkFunction("cb", callback), fs.existsSync(path)),
  createReadStream: (path, options) => new (streams().ReadStream)(path, options),
  createWriteStream: (path, options) => new (streams().WriteStream)(path, options),
});
fs.realpathSync.native = fs.realpathSync;
fs.exists[PROMISIFIED] = async (path) => fs.existsSync(path);
fs.write[PROMISIFIED] = async (fd, buffer, ...rest) => ({ bytesWritten: calls.write(fd, buffer, ...rest), buffer });
fs.read[PROMISIFIED] = async (...values) => {
  const [bytesRead, buffer] = readInto(...values);
  return { bytesRead, buffer };
};

defineLazily(fs, { ReadStream: () => streams().ReadStream, WriteStream: () => streams().WriteStream });
for (const name of ["ReadStream", "WriteStream"]) Object.defineProperty(fs, name, { enumerable: true }); // For `import *`.
module.exports = fs;
fs.promises = require("./internal/file-promises.js")(fs);
