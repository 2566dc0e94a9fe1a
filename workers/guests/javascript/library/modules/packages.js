"use strict";
// Loads the owner's packages, in the one job whose memory all others start from.
const { isFolder } = require("./files.js");
const { requireFrom, importFrom } = require("./load.js");
const { resolve, manifestIn, ownersPackages, OWNERS_FOLDER } = require("./resolve.js");
const { SCRIPT_PATH } = internals;

// A package need not have an entry of this kind: it may offer only subpaths, or be a plain folder of modules.
function hasEntry(name, kind) {
  try {
    return Boolean(resolve(name, SCRIPT_PATH, kind));
  } catch (problem) {
    const folder = `${OWNERS_FOLDER}/${name}`;
    const { main, exports } = manifestIn(folder) ?? {};
    if (problem.code === "ERR_PACKAGE_PATH_NOT_EXPORTED" || (isFolder(folder) && !main && !exports)) return false;
    throw problem;
  }
}

// A package may have one entry for `import` and another for `require`, and a script may use either.
async function loadOne(name) {
  if (hasEntry(name, "import")) await importFrom(SCRIPT_PATH, name);
  if (hasEntry(name, "require")) requireFrom(SCRIPT_PATH, name);
}

// The argument comes from sandpool/packages/javascript.py.
exports.load = async ({ names, native }) => {
  Object.assign(ownersPackages, { names, native });
  for (const name of names) {
    try {
      await loadOne(name);
    } catch (problem) {
      const leftOut = native.length ? `; these were left out because they need native code: ${native.join(", ")}` : "";
      throw Object.assign(new Error(`${name} failed to load: ${problem}${leftOut}`), { stack: problem?.stack });
    }
  }
};
