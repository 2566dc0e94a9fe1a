"use strict";
// node:stream, from the package readable-stream, which is Node's own code.
const { refuse } = require("./internal/errors.js");
const Stream = require("./internal/packages/readable-stream/lib/stream.js");

for (const name of ["Readable", "Writable", "Duplex"]) refuse(Stream[name], name, "fromWeb toWeb", "there are no web streams");
// A script often ends with a call such as `input.pipe(output)`, whose result is not meant as its value.
internals.define(Stream.prototype, { toJSON() {} });

module.exports = Stream;
