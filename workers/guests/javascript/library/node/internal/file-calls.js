"use strict";
// What all of node:fs shares: its arguments, and the engine's failures as Node's errors.
const { codec } = require("./codecs.js");
const { coded, wrongType, abortError, unsupported } = require("./errors.js");

const FAILURES = {
  EACCES: [13, "permission denied"],
  EBADF: [9, "bad file descriptor"],
  EBUSY: [16, "resource busy or locked"],
  EEXIST: [17, "file already exists"],
  EFBIG: [27, "file too large"],
  EILSEQ: [84, "illegal byte sequence"],
  EINVAL: [22, "invalid argument"],
  EISDIR: [21, "illegal operation on a directory"],
  EMFILE: [24, "too many open files"],
  ENAMETOOLONG: [36, "name too long"],
  ENOENT: [2, "no such file or directory"],
  ENOTDIR: [20, "not a directory"],
  ENOTEMPTY: [39, "directory not empty"],
  ERANGE: [34, "result too large"],
  EROFS: [30, "read-only file system"],
  ESPIPE: [29, "invalid seek"],
};

function systemError(code, syscall, path, dest) {
  const [number, text] = FAILURES[code];
  let message = `${code}: ${text}, ${syscall}${path === undefined ? "" : ` '${path}'`}${dest === undefined ? "" : ` -> '${dest}'`}`;
  if (code === "ENOENT") message += `; ${internals.missingFileAdvice()}`;
  if (code === "EROFS") message += "; write in the working folder or in /tmp";
  return Object.assign(new Error(message), { errno: -number, code, syscall }, path !== undefined && { path }, dest && { dest });
}

// Passes on the result of one of the engine's file functions, unless it is a failure.
function check(result, syscall, path, dest) {
  if (typeof result === "string") throw systemError(result, syscall, path, dest);
  return result;
}

function toPath(path, name = "path") {
  if (typeof path === "string") return path.toWellFormed();
  if (path instanceof Uint8Array) return codec("utf8").decode(path);
  if (typeof path?.href === "string" && path.protocol) return require("../url.js").fileURLToPath(path);
  throw wrongType(name, "of type string or an instance of Buffer or URL", path);
}

// Every file has the permissions that it would get by default, so only those may be asked for.
function checkMode(mode, usual = 0o644) {
  const bits = typeof mode === "string" ? Number.parseInt(mode, 8) : (mode ?? usual);
  if ((bits & ~0o022) !== usual) throw unsupported("a file's mode", "files have no permissions, so leave it out");
}

// Options may be given as only an encoding.
function toOptions(given) {
  const options = typeof given === "string" ? { encoding: given } : (given ?? {});
  if (typeof options !== "object") throw wrongType("options", "one of type string or object", given);
  if (options.encoding !== "buffer") codec(options.encoding);
  if (options.signal?.aborted) throw abortError(options.signal);
  checkMode(options.mode);
  return options;
}

const constants = {
  F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1,
  O_RDONLY: 0, O_WRONLY: 1, O_RDWR: 2, O_CREAT: 0o100, O_EXCL: 0o200, O_TRUNC: 0o1000, O_APPEND: 0o2000, O_DIRECTORY: 0o200000,
  S_IFMT: 0o170000, S_IFREG: 0o100000, S_IFDIR: 0o40000, S_IFCHR: 0o20000, S_IFIFO: 0o10000, S_IFLNK: 0o120000,
};

function toFlags(flags) {
  if (typeof flags === "number") return flags;
  const { O_RDWR, O_WRONLY, O_CREAT, O_EXCL, O_TRUNC, O_APPEND } = constants;
  const start = { r: 0, rs: 0, w: O_TRUNC, wx: O_TRUNC | O_EXCL, a: O_APPEND, as: O_APPEND, ax: O_APPEND | O_EXCL };
  const letters = `${flags}`.replace("+", "");
  if (!Object.hasOwn(start, letters)) throw coded(TypeError, "ERR_INVALID_ARG_VALUE", `The argument 'flags' is invalid. Received '${flags}'`);
  return start[letters] | (start[letters] ? O_CREAT : 0) | (flags.endsWith("+") ? O_RDWR : start[letters] ? O_WRONLY : 0);
}

function cwd() {
  const path = internals.fsCwd();
  return path.startsWith("/") ? path : check(path, "uv_cwd");
}

module.exports = { systemError, check, checkMode, toPath, toOptions, toFlags, constants, cwd };
