"use strict";
// core-js would answer this by trying the global URL, which is the very class that it is making.
module.exports = false;
