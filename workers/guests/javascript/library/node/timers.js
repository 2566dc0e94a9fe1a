"use strict";
// node:timers, whose functions are the global ones.

module.exports = { setTimeout, setInterval, clearTimeout, clearInterval };
