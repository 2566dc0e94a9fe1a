"use strict";
// node:querystring, from the package unenv, which has Node's own code for it.
module.exports = require("unenv/node/querystring").default;
