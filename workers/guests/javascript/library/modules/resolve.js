"use strict";
// Finds the file that a specifier names, by Node's rules. `import` is allowed all that `require` is, such as leaving
// out an extension, because scripts written for bundlers and for TypeScript rely on that.
const { isFile, isFolder, folderOf, join, fromUrl, readJson } = require("./files.js");
const { Map, missingFileAdvice } = internals;

const EXTENSIONS = [".js", ".json", ".ts", ".mjs", ".cjs", ".mts", ".cts"];
const OWNERS_FOLDER = "/node_modules";
const RELATIVE = /^(\.\.?(\/|$)|\/)/;
const PACKAGE_AND_SUBPATH = /^((?:@[^/]+\/)?[^/]+)(.*)$/s;
const NEEDS_THE_HOST = /^(node:|https?:\/\/|(child_process|cluster|dgram|dns|http|http2|https|net|tls|worker_threads)$)/;

// What the owner named, and the packages that were left out for their native code. These are set as they are loaded.
const ownersPackages = { names: [], native: [] };

const failure = (code, message) => Object.assign(new Error(message), { code });

const manifests = new Map();

// Returns what a folder's package.json holds, or undefined if it has none.
function manifestIn(folder) {
  const path = join(folder, "package.json");
  if (!manifests.has(path) && isFile(path)) manifests.set(path, readJson(path));
  return manifests.get(path);
}

function* foldersAbove(path) {
  while (path !== "/") yield (path = folderOf(path));
}

// Returns the folder and the manifest of the package that a file is in.
function scopeOf(path) {
  for (const folder of foldersAbove(path)) {
    if (folder.endsWith("/node_modules")) break;
    const manifest = manifestIn(folder);
    if (manifest) return { folder, manifest };
  }
  return { manifest: {} };
}

const withExtension = (path) => EXTENSIONS.map((extension) => path + extension).find(isFile);

function asFile(path) {
  if (isFile(path)) return path;
  // TypeScript has its files import each other by the names that they would have once compiled.
  const source = path.replace(/\.([cm]?)js$/, ".$1ts");
  return withExtension(path) ?? (isFile(source) ? source : undefined);
}

function asFolder(folder) {
  const main = manifestIn(folder)?.main;
  const named = typeof main === "string" && main && (asFile(join(folder, main)) ?? withExtension(join(folder, `${main}/index`)));
  return named || withExtension(join(folder, "index"));
}

function asFileOrFolder(folder, relative) {
  const path = join(folder, relative);
  return (/(^|\/)\.{0,2}$/.test(relative) ? undefined : asFile(path)) ?? asFolder(path);
}

// Picks from a target in "exports" or "imports". It gives null for what is withheld, and undefined if no condition holds.
function chooseTarget(target, kind) {
  if (typeof target !== "object" || target === null) return target;
  for (const [condition, inner] of Object.entries(target)) {
    if (!Array.isArray(target) && ![kind, "node", "module-sync", "default"].includes(condition)) continue;
    const chosen = chooseTarget(inner, kind);
    if (chosen !== undefined) return chosen;
  }
  return undefined;
}

// Looks a name up in a package's "exports" or "imports". Of the patterns that match, the longest prefix wins.
function lookUp(map, name, kind) {
  if (Object.hasOwn(map, name)) return chooseTarget(map[name], kind);
  const matches = ([before, after]) => name.startsWith(before) && name.endsWith(after) && name.length > before.length + after.length;
  const patterns = Object.keys(map).map((key) => key.split("*")).filter((parts) => parts.length === 2 && matches(parts));
  if (!patterns.length) return undefined;
  const [before, after] = patterns.sort((a, b) => b[0].length - a[0].length || b[1].length - a[1].length)[0];
  const target = chooseTarget(map[`${before}*${after}`], kind);
  return typeof target === "string" ? target.split("*").join(name.slice(before.length, name.length - after.length)) : target;
}

function exportedFile(folder, exported, subpath, kind) {
  const hasSubpaths = typeof exported === "object" && Object.keys(exported)[0]?.[0] === ".";
  const target = lookUp(hasSubpaths ? exported : { ".": exported }, `.${subpath}`, kind);
  if (typeof target === "string") return asFile(join(folder, target));
  throw failure("ERR_PACKAGE_PATH_NOT_EXPORTED", `Package subpath '.${subpath}' is not defined by "exports" in ${folder}/package.json`);
}

function inNodeModules(nodeModules, specifier, kind) {
  const [, name, subpath] = PACKAGE_AND_SUBPATH.exec(specifier);
  const folder = join(nodeModules, name);
  const exported = manifestIn(folder)?.exports;
  return exported ? exportedFile(folder, exported, subpath, kind) : asFileOrFolder(nodeModules, specifier);
}

// The owner's files never change, so what was found among them while they were loaded serves every job.
const foundInOwners = { require: new Map(), import: new Map() };

function inOwnersPackages(specifier, kind) {
  const found = foundInOwners[kind];
  if (!found.has(specifier)) found.set(specifier, inNodeModules(OWNERS_FOLDER, specifier, kind));
  return found.get(specifier);
}

function asPackage(specifier, from, kind) {
  for (let folder = folderOf(from); folder !== "/"; folder = folderOf(folder)) {
    const found = isFolder(`${folder}/node_modules`) && inNodeModules(`${folder}/node_modules`, specifier, kind);
    if (found) return found;
  }
  return inOwnersPackages(specifier, kind) ?? asOwnPackage(specifier, from, kind);
}

// A package may import itself by its own name.
function asOwnPackage(specifier, from, kind) {
  const [, name, subpath] = PACKAGE_AND_SUBPATH.exec(specifier);
  const { folder, manifest } = scopeOf(from);
  return manifest.name === name && manifest.exports ? exportedFile(folder, manifest.exports, subpath, kind) : undefined;
}

// A name that starts with "#" is defined by "imports" in the package's own manifest.
function asPrivateName(specifier, from, kind) {
  const { folder, manifest } = scopeOf(from);
  const target = lookUp(manifest.imports ?? {}, specifier, kind);
  if (typeof target !== "string" || !target) return undefined;
  if (RELATIVE.test(target)) return asFile(join(folder, target));
  return internals.builtIn(target) ? target : asPackage(target, from, kind);
}

// Returns a file's absolute path, or undefined. `kind` is "require" or "import". Only a name that starts with "#" may
// instead give the name of one of Node's modules.
function find(specifier, from, kind) {
  if (specifier.startsWith("file:")) specifier = fromUrl(specifier);
  if (!specifier) return undefined;
  if (RELATIVE.test(specifier)) return asFileOrFolder(folderOf(from), specifier);
  return (specifier[0] === "#" ? asPrivateName : asPackage)(specifier, from, kind);
}

function adviceFor(specifier, from) {
  if (RELATIVE.test(specifier) || specifier.startsWith("file:")) return from.startsWith(OWNERS_FOLDER) ? "" : `; ${missingFileAdvice()}`;
  if (NEEDS_THE_HOST.test(specifier)) return "; only some of Node's modules are here, and there is no network, process or thread";
  if (find(`./${specifier}`, from, "require")) return `; for the file of that name, write './${specifier}'`;
  const { names, native } = ownersPackages;
  if (native.includes(PACKAGE_AND_SUBPATH.exec(specifier)?.[1])) return "; that package needs native code";
  if (names.length) return `; nothing can be installed, and the packages here are ${names.join(", ")}`;
  return "; nothing can be installed, and there are no packages here, so use the language itself and Node's modules";
}

// As `find`, but throws if there is no such module.
function resolve(specifier, from, kind) {
  const path = find(specifier, from, kind);
  if (path) return path;
  const code = kind === "import" ? "ERR_MODULE_NOT_FOUND" : "MODULE_NOT_FOUND";
  throw failure(code, `Cannot find module '${specifier}'${adviceFor(specifier, from)}`);
}

module.exports = { resolve, scopeOf, manifestIn, failure, ownersPackages, OWNERS_FOLDER };
