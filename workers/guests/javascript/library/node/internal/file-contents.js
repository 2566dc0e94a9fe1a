"use strict";
// The calls of node:fs that open, read and write a file, in their synchronous form.
const { toBytes, fromBytes } = require("./codecs.js");
const { wrongType, checkInteger } = require("./errors.js");
const { check, checkMode, systemError, toPath, toOptions, toFlags, constants } = require("./file-calls.js");
const { fsOpen, fsClose, fsRead, fsWrite, fsTruncate, fsStat } = internals;

const CHUNK_BYTES = 1 << 16;
const MAX_WHOLE_BYTES = 2 ** 31 - 1;

const toDescriptor = (fd) => checkInteger("fd", fd, 0, 2 ** 31 - 1);
// To the engine, -1 is the descriptor's own position.
const toPosition = (position) => checkInteger("position", typeof position === "bigint" ? Number(position) : (position ?? -1), -1);

function open(path, flags, mode) {
  checkMode(mode);
  return check(fsOpen(toPath(path), toFlags(flags ?? "r")), "open", toPath(path));
}

const close = (fd) => void check(fsClose(toDescriptor(fd)), "close");

// Calls `use` with a descriptor. `file` is one already, or a FileHandle, or a path to keep open meanwhile.
function withFile(file, flags, use) {
  if (typeof (file?.fd ?? file) === "number") return use(file.fd ?? file);
  const fd = open(file, flags);
  try {
    return use(fd);
  } finally {
    fsClose(fd);
  }
}

// The part of a buffer, and the position in the file, that the arguments of `read` or `write` name.
function span(buffer, offset, length, position) {
  if (!ArrayBuffer.isView(buffer)) throw wrongType("buffer", "an instance of Buffer, TypedArray, or DataView", buffer);
  if (typeof offset === "object" && offset !== null) ({ offset, length, position } = offset);
  const start = checkInteger("offset", offset ?? 0, 0, buffer.byteLength);
  const count = checkInteger("length", length ?? buffer.byteLength - start, 0, buffer.byteLength - start);
  return [new Uint8Array(buffer.buffer, buffer.byteOffset + start, count), toPosition(position)];
}

const read = (fd, ...rest) => check(fsRead(toDescriptor(fd), ...span(...rest)), "read");

function write(fd, data, ...rest) {
  const [bytes, position] = typeof data === "string" ? [toBytes(data, rest[1]), toPosition(rest[0])] : span(data, ...rest);
  return check(fsWrite(toDescriptor(fd), bytes, position), "write");
}

function readToEnd(fd) {
  const [, size] = check(fsStat(fd), "fstat");
  if (size > MAX_WHOLE_BYTES) {
    const message = `File size (${size}) is greater than 2 GiB; read it in parts, with createReadStream or readSync`;
    throw Object.assign(new RangeError(message), { code: "ERR_FS_FILE_TOO_LARGE" });
  }
  // A stream has no size, so the room doubles as needed. The spare byte lets a file's end be seen without that.
  let bytes = new Uint8Array(size ? size + 1 : CHUNK_BYTES);
  let length = 0;
  for (let count; (count = check(fsRead(fd, bytes.subarray(length), -1), "read")); ) {
    length += count;
    if (length === bytes.length) bytes = new Uint8Array(bytes.buffer.transfer(length * 2));
  }
  return new Uint8Array(bytes.buffer.transfer(length));
}

function readFile(file, given) {
  const { encoding, flag = "r" } = toOptions(given);
  return fromBytes(withFile(file, flag, readToEnd), encoding);
}

const fileWriter = (usualFlag) => (file, data, given) => {
  const { encoding, flag } = toOptions(given);
  const bytes = toBytes(data, encoding);
  withFile(file, flag ?? usualFlag, (fd) => check(fsWrite(fd, bytes, -1), "write"));
};

const ftruncate = (fd, size = 0) => void check(fsTruncate(toDescriptor(fd), Math.max(checkInteger("len", size, -Infinity), 0)), "ftruncate");
const truncate = (path, size) => withFile(toPath(path), "r+", (fd) => ftruncate(fd, size));
// Nothing is held back from a file, so there is nothing to flush.
const fsync = (fd) => void check(fsStat(toDescriptor(fd)), "fsync");

function copyFile(source, target, mode = 0) {
  const [from, to] = [toPath(source, "src"), toPath(target, "dest")];
  const isExclusive = mode & constants.COPYFILE_EXCL;
  const [kind, , , number] = check(fsStat(from), "copyfile", from, to);
  if ((kind & constants.S_IFMT) === constants.S_IFDIR) throw systemError("EISDIR", "copyfile", from, to);
  if (!isExclusive && fsStat(to)[3] === number) return; // Opening a file as its own copy would empty it.
  withFile(from, "r", (input) => {
    const output = check(fsOpen(to, toFlags(isExclusive ? "wx" : "w")), "copyfile", from, to);
    const chunk = new Uint8Array(CHUNK_BYTES);
    try {
      for (let count; (count = read(input, chunk)); ) write(output, chunk, 0, count);
    } finally {
      fsClose(output);
    }
  });
}

module.exports = {
  open, close, read, write, readFile, writeFile: fileWriter("w"), appendFile: fileWriter("a"),
  truncate, ftruncate, fsync, fdatasync: fsync, copyFile,
};
