"use strict";
// util.parseArgs, from the package in which it was written for Node.
module.exports = require("@pkgjs/parseargs").parseArgs;
