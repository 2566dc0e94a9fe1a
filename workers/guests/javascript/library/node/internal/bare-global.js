"use strict";
// What core-js is given as the global object. It has only the language's own names, so core-js neither loads the lazy
// globals by probing for them, nor leaves its state where a script would see it.
const NAMES = "Array Error Function Iterator JSON Map Math Number Object Reflect RegExp String Symbol TypeError WeakMap parseInt";

module.exports = Object.fromEntries(NAMES.split(" ").map((name) => [name, globalThis[name]]));
