"use strict";
// Finds files by a pattern, with the package minimatch, as Node does.
const { Minimatch } = require("minimatch");
const { refuseOptions, unsupported, wrongType } = require("./errors.js");
const { toPath } = require("./file-calls.js");
const { calls, classes } = require("./file-tree.js");
const path = require("../path.js");

const OPTIONS = { nocomment: true, nonegate: true, optimizationLevel: 2, platform: "linux", windowsPathsNoEscape: true };

function compile(pattern) {
  if (typeof pattern !== "string") throw wrongType("pattern", "of type string", pattern);
  return new Minimatch(pattern, OPTIONS);
}

// Calls `found` with each path below `base` that the rest of a pattern matches. Each part of it is a plain name, a
// regular expression, or the symbol that stands for `**`.
function walk(cwd, base, [part, ...rest], found) {
  const facts = calls.stat(path.resolve(cwd, base), { throwIfNoEntry: false });
  if (!facts) return;
  if (part === undefined) return found(base, facts);
  if (!facts.isDirectory()) return;
  if (typeof part === "string") return walk(cwd, path.join(base, part || "."), rest, found);
  const isAnyDepth = typeof part === "symbol";
  if (isAnyDepth) walk(cwd, base, rest, found);
  for (const entry of calls.readdir(path.resolve(cwd, base), { withFileTypes: true })) {
    if (isAnyDepth ? entry.name.startsWith(".") : !part.test(entry.name)) continue;
    walk(cwd, path.join(base, entry.name), isAnyDepth && entry.isDirectory() ? [part, ...rest] : rest, found);
  }
}

function glob(patterns, options) {
  refuseOptions(options, "fs.glob", ["ignore"], "give those patterns as exclude");
  if (typeof options?.exclude === "function") throw unsupported("a function as fs.glob's exclude", "give an array of patterns, or filter the names");
  const cwd = toPath(options?.cwd ?? ".");
  const excluded = (options?.exclude ?? []).map((pattern) => compile(path.resolve(cwd, pattern)));
  // What is inside an excluded folder is excluded too.
  const isExcluded = (whole) => whole !== "/" && (excluded.some((pattern) => pattern.match(whole)) || isExcluded(path.dirname(whole)));
  const matches = new Map();
  for (const parts of [patterns].flat().flatMap((pattern) => compile(pattern).set)) {
    walk(cwd, parts[0] === "" ? "/" : ".", parts, (name, { mode }) => matches.set(name, mode));
  }
  const names = [...matches.keys()].filter((name) => !isExcluded(path.resolve(cwd, name))).sort();
  if (!options?.withFileTypes) return names;
  return names.map((name) => new classes.Dirent(path.basename(name), path.join(cwd, path.dirname(name)), matches.get(name)));
}

module.exports = { glob, matchesGlob: (name, pattern) => compile(pattern).match(name) };
