"use strict";
// node:path, as on Linux.
const path = require("path-browserify");
const { refuse } = require("./internal/errors.js");

const { resolve, format } = path;
// Given an absolute path first, the package never looks for the global `process`.
path.resolve = (...parts) => resolve(require("./internal/file-calls.js").cwd(), ...parts);
path.format = (parts) => format(parts?.ext && !parts.ext.startsWith(".") ? { ...parts, ext: `.${parts.ext}` } : parts);
path.toNamespacedPath = (name) => name;
path.matchesGlob = (name, pattern) => require("./internal/glob.js").matchesGlob(name, pattern);
path.win32 = { sep: "\\", delimiter: ";" };
const FUNCTIONS = "basename dirname extname format isAbsolute join normalize parse relative resolve";
refuse(path.win32, "path.win32", FUNCTIONS, "replace the backslashes with slashes, and use path");

module.exports = path;
