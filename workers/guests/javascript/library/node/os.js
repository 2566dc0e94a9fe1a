"use strict";
// node:os. It describes the sandbox, and tells nothing of the host.
const { refuse } = require("./internal/errors.js");

module.exports = {
  EOL: "\n",
  devNull: "/dev/null",
  tmpdir: () => "/tmp",
  homedir: () => "/sandbox",
  hostname: () => "sandbox",
  platform: () => "linux",
  type: () => "Linux",
  arch: () => "wasm32",
  endianness: () => "LE",
  availableParallelism: () => 1,
};
const HOST_FACTS = "cpus freemem totalmem loadavg uptime release version machine userInfo networkInterfaces";
refuse(module.exports, "os", HOST_FACTS, "a script can learn nothing of the host");
