// Loads the modules of the library, each at its first use, so a script pays only for those that it needs.
//
// A module is a file under library/, in CommonJS. Besides `require` and `module` it is given `internals`.

const internals = {
  // From natives.h.
  put, get, clock, encodeUtf8, decodeUtf8, unfinishedUtf8, className, libraryBytes, libraryText,
  fsOpen, fsClose, fsRead, fsWrite, fsTruncate, fsStat, fsSetModified, fsList, fsMkdir, fsRemove, fsRename, fsChdir, fsCwd,
  missingFileAdvice,
  collate,
  // From the prelude.
  define, defineLazily,
};

const loadedModules = new Map();

// Returns the exports of a module, or undefined if there is none. Its name is its path under library/, such as "node/fs.js".
function findInLibrary(name) {
  let module = loadedModules.get(name);
  if (module) return module.exports;
  const body = libraryModule(name);
  if (!body) return undefined;
  loadedModules.set(name, (module = { exports: {} }));
  try {
    body.call(module.exports, module.exports, fromLibrary, module, internals);
  } catch (problem) {
    loadedModules.delete(name); // The stack may have been full, so a later use tries again.
    throw problem;
  }
  return module.exports;
}

function fromLibrary(name) {
  const exports = findInLibrary(name);
  if (!loadedModules.has(name)) throw new Error(`${name} is not available here`);
  return exports;
}

// Defines properties whose values are made at first use, each by its function. A script may assign to one as usual.
function defineLazily(target, makers) {
  for (const name of keys(makers)) {
    const set = (value) => define(target, { [name]: value });
    const get = () => {
      const value = makers[name]();
      attempt(() => set(value)); // This fails if the script has frozen the target.
      return value;
    };
    defineProperty(target, name, { get, set, configurable: true });
  }
}
