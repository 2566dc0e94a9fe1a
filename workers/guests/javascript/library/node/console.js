"use strict";
// node:console, which is the global one.
module.exports = internals.console;
