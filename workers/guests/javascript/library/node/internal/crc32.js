"use strict";
// The checksum of pako, on its own.
module.exports = require("pako/lib/zlib/crc32.js");
