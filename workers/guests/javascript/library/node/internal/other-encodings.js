"use strict";
// The TextDecoder of the package @exodus/bytes, to which ours hands every encoding but UTF-8.
module.exports = require("@exodus/bytes/encoding.js").TextDecoder;
