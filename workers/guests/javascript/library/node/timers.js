"use strict";
// node:timers, whose functions are the global ones.
const { setTimeout, setInterval, setImmediate, clearTimeout } = internals;

module.exports = { setTimeout, setInterval, setImmediate, clearTimeout, clearInterval: clearTimeout, clearImmediate: clearTimeout };
module.exports.promises = require("./timers/promises.js");
