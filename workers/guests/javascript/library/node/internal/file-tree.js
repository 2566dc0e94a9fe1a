"use strict";
// The calls of node:fs that look at or change the tree of names, in their synchronous form.
const { toBytes, fromBytes } = require("./codecs.js");
const { coded, wrongType, refuseOptions, unsupported } = require("./errors.js");
const { check, checkMode, systemError, toPath, toOptions, constants, cwd } = require("./file-calls.js");
const { copyFile } = require("./file-contents.js");
const { fsStat, fsList, fsMkdir, fsRemove, fsRename, fsSetModified, fsOpen, fsClose, fillRandom } = internals;

const kind = Symbol("kind");
class Entry {
  constructor(mode) { Object.defineProperty(this, kind, { value: mode & constants.S_IFMT }); }
  isFile() { return this[kind] === constants.S_IFREG; }
  isDirectory() { return this[kind] === constants.S_IFDIR; }
  isCharacterDevice() { return this[kind] === constants.S_IFCHR; }
  isFIFO() { return this[kind] === constants.S_IFIFO; }
  isSymbolicLink() { return false; }
  isBlockDevice() { return false; }
  isSocket() { return false; }
}

class Dirent extends Entry {
  constructor(name, parentPath, mode) {
    super(mode);
    Object.assign(this, { name, parentPath });
  }
}

// A file has one time, that of its last change.
class Stats extends Entry {
  constructor([mode, size, time, ino]) {
    super(mode);
    Object.assign(this, { dev: 0, mode, nlink: 1, uid: 0, gid: 0, rdev: 0, blksize: 4096, ino, size, blocks: Math.ceil(size / 512) });
    Object.assign(this, { atimeMs: time, mtimeMs: time, ctimeMs: time, birthtimeMs: time });
  }
  get mtime() { return new Date(Math.round(this.mtimeMs)); }
  get atime() { return this.mtime; }
  get ctime() { return this.mtime; }
  get birthtime() { return this.mtime; }
}

const isFolder = (facts) => typeof facts !== "string" && (facts[0] & constants.S_IFMT) === constants.S_IFDIR;
const join = (...parts) => require("../path.js").join(...parts);
const resolve = (path) => require("../path.js").resolve(path);
const encodeName = (name, encoding) => (encoding ? fromBytes(toBytes(name), encoding) : name);

const statter = (syscall) => (file, options) => {
  refuseOptions(options, `fs.${syscall}`, ["bigint"]);
  const path = syscall === "fstat" ? undefined : toPath(file);
  if (path === undefined && typeof file !== "number") throw wrongType("fd", "of type number", file);
  const facts = fsStat(path ?? file);
  if (options?.throwIfNoEntry === false && (facts === "ENOENT" || facts === "ENOTDIR")) return undefined;
  return new Stats(check(facts, syscall, path));
};

function access(given, mode = 0) {
  const path = toPath(given);
  const facts = check(fsStat(path), "access", path);
  if (isFolder(facts)) return;
  if (mode & constants.X_OK) throw systemError("EACCES", "access", path);
  if (mode & constants.W_OK) fsClose(check(fsOpen(path, constants.O_WRONLY), "access", path));
}

function readdir(given, options) {
  const { withFileTypes, recursive, encoding } = toOptions(options);
  const found = [];
  // Each folder to list is its path, and what its names are to start with. The list grows as folders are met.
  const folders = [[toPath(given), ""]];
  for (const [folder, prefix] of folders) {
    for (const name of check(fsList(folder), "scandir", folder).sort()) {
      const facts = withFileTypes || recursive ? check(fsStat(`${folder}/${name}`), "scandir", folder) : undefined;
      found.push(withFileTypes ? new Dirent(encodeName(name, encoding), folder, facts[0]) : encodeName(prefix + name, encoding));
      if (recursive && isFolder(facts)) folders.push([join(folder, name), `${prefix}${name}/`]);
    }
  }
  return found;
}

// With `recursive`, this returns the first folder that it made.
function mkdir(given, options) {
  const path = toPath(given);
  checkMode(typeof options === "object" ? options?.mode : options, 0o755);
  if (!options?.recursive) return void check(fsMkdir(path), "mkdir", path);
  let first;
  for (const { 0: name, index } of path.matchAll(/[^/]+/g)) {
    const folder = path.slice(0, index + name.length);
    if (typeof fsStat(folder) !== "string") continue;
    check(fsMkdir(folder), "mkdir", path);
    first ??= folder;
  }
  if (!isFolder(fsStat(path))) throw systemError(path ? "EEXIST" : "ENOENT", "mkdir", path);
  return first;
}

function mkdtemp(prefix, options) {
  const random = new Uint8Array(6);
  fillRandom(random);
  const path = toPath(prefix, "prefix") + Array.from(random, (byte) => (byte % 36).toString(36)).join("");
  const result = fsMkdir(path);
  if (result === "EEXIST") return mkdtemp(prefix, options);
  check(result, "mkdtemp", `${prefix}XXXXXX`);
  return encodeName(path, toOptions(options).encoding);
}

function rm(given, options) {
  const path = toPath(given);
  const facts = fsStat(path);
  if (facts === "ENOENT" && options?.force) return;
  if (isFolder(check(facts, "lstat", path))) {
    if (!options?.recursive) throw Object.assign(coded(Error, "ERR_FS_EISDIR", `Path is a directory: ${path}`), { name: "SystemError", syscall: "rm", path });
    for (const name of fsList(path)) rm(`${path}/${name}`, options);
  }
  check(fsRemove(path, isFolder(facts)), "rm", path);
}

function rmdir(given, options) {
  const path = toPath(given);
  if (options?.recursive && isFolder(fsStat(path))) rm(path, options);
  else check(fsRemove(path, true), "rmdir", path);
}

function cp(source, target, options = {}) {
  const [from, to] = [toPath(source, "src"), toPath(target, "dest")];
  const { recursive, force = true, errorOnExist, filter, preserveTimestamps, mode } = options;
  const isWanted = filter ? filter(from, to) : true;
  if (isWanted instanceof Promise) throw unsupported("an asynchronous filter for fs.cp", "use a plain function");
  if (!isWanted) return;
  const facts = check(fsStat(from), "lstat", from);
  if (`${resolve(to)}/`.startsWith(`${resolve(from)}/`)) throw coded(Error, "ERR_FS_CP_EINVAL", `Cannot copy ${from} into itself, ${to}`);
  if (isFolder(facts)) {
    if (!recursive) throw coded(Error, "ERR_FS_EISDIR", `Recursive option not enabled, cannot copy a directory: ${from}`);
    mkdir(to, { recursive });
    for (const name of readdir(from)) cp(join(from, name), join(to, name), options);
  } else if (force || fsStat(to) === "ENOENT") {
    mkdir(join(to, ".."), { recursive: true });
    copyFile(from, to, mode);
    if (preserveTimestamps) fsSetModified(to, facts[2]);
  } else if (errorOnExist) throw coded(Error, "ERR_FS_CP_EEXIST", `${to} already exists`);
}

function utimes(path, _accessed, modified) {
  const time = modified instanceof Date ? modified.getTime() : modified * 1000;
  if (!Number.isFinite(time)) throw wrongType("mtime", "an instance of Date or a time in seconds", modified);
  check(fsSetModified(toPath(path), time), "utime", toPath(path));
}

function realpath(given, options) {
  const path = toPath(given) || cwd();
  check(fsStat(path), "lstat", resolve(path));
  return encodeName(resolve(path), toOptions(options).encoding);
}

exports.classes = { Stats, Dirent };
exports.calls = {
  stat: statter("stat"), lstat: statter("lstat"), fstat: statter("fstat"),
  access, readdir, mkdir, mkdtemp, rm, rmdir, cp, utimes, realpath,
  unlink: (path) => void check(fsRemove(toPath(path), false), "unlink", toPath(path)),
  rename: (from, to) => void check(fsRename(toPath(from, "oldPath"), toPath(to, "newPath")), "rename", toPath(from), toPath(to)),
};
