"use strict";
// One half of pako. Each is a module of its own, since few scripts need both.
module.exports = require("pako/lib/deflate.js").Deflate;
