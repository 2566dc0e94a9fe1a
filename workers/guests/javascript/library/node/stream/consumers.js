"use strict";
// node:stream/consumers, which collect all that a stream gives.
const { Buffer } = require("../buffer.js");

const buffer = async (stream) => Buffer.concat(await Array.fromAsync(stream, (chunk) => Buffer.from(chunk)));
const text = async (stream) => new internals.TextDecoder().decode(await buffer(stream));

module.exports = {
  buffer,
  text,
  json: async (stream) => JSON.parse(await text(stream)),
  arrayBuffer: async (stream) => (await buffer(stream)).buffer,
};
