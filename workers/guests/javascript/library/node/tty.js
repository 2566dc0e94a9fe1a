"use strict";
// node:tty. Packages ask it whether to write in colour, and no stream here is a terminal.
module.exports = { isatty: () => false };
