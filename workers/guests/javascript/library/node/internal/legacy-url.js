"use strict";
// url.parse and its kin, from the package unenv, which has Node's own code for them.
module.exports = require("unenv/node/url");
