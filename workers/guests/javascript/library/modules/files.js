"use strict";
// The little that finding a module needs of paths and files. node:fs and node:path would take far longer to load.
const { fsOpen, fsRead, fsClose, fsStat, decodeUtf8 } = internals;

const [TYPE_BITS, REGULAR, FOLDER] = [0o170000, 0o100000, 0o040000];

function typeOf(path) {
  const facts = fsStat(path);
  return typeof facts === "string" ? 0 : facts[0] & TYPE_BITS;
}

exports.isFile = (path) => typeOf(path) === REGULAR;
exports.isFolder = (path) => typeOf(path) === FOLDER;
exports.folderOf = (path) => path.slice(0, path.lastIndexOf("/")) || "/";

// Returns the absolute path, without "." or "..", that `path` names from a folder.
exports.join = (folder, path) => {
  const parts = [];
  for (const part of (path[0] === "/" ? path : `${folder}/${path}`).split("/")) {
    if (part === "..") parts.pop();
    else if (part && part !== ".") parts.push(part);
  }
  return `/${parts.join("/")}`;
};

exports.toUrl = (path) => `file://${encodeURI(path).replace(/[?#]/g, encodeURIComponent)}`;
exports.fromUrl = (url) => decodeURIComponent(url.replace(/^file:(\/\/)?|[?#].*/g, ""));

// Returns the text of a file, without its byte order mark.
exports.readSource = (path) => {
  const descriptor = fsOpen(path, 0);
  if (typeof descriptor === "string") throw Object.assign(new Error(`${descriptor}: cannot open '${path}'`), { code: descriptor });
  try {
    const bytes = new Uint8Array(fsStat(descriptor)[1]);
    fsRead(descriptor, bytes, 0);
    const text = decodeUtf8(bytes, false);
    return text[0] === "\ufeff" ? text.slice(1) : text;
  } finally {
    fsClose(descriptor);
  }
};

exports.readJson = (path) => {
  const text = exports.readSource(path);
  try {
    return JSON.parse(text);
  } catch (problem) {
    if (problem instanceof SyntaxError) problem.message = `${path}: ${problem.message}`;
    throw problem;
  }
};
