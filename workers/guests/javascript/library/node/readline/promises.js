"use strict";
module.exports = require("../readline.js").promises;
