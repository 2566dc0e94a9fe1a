"use strict";
// node:module.
const { fromUrl } = require("./files.js");
const { builtIn, makeRequire } = internals;

function createRequire(file) {
  const path = `${file}`.startsWith("file:") ? fromUrl(`${file}`) : `${file}`;
  if (path[0] !== "/") throw new TypeError("createRequire needs an absolute path or a file URL, such as import.meta.url");
  return makeRequire(path);
}

module.exports = { createRequire, isBuiltin: (name) => builtIn(`${name}`) !== undefined };
