"use strict";
// Makes node:fs/promises out of node:fs.
const { toOptions } = require("./file-calls.js");

const PROMISIFIED = Symbol.for("nodejs.util.promisify.custom");
const CALLS = `access chmod chown copyFile cp lchown link lstat mkdir mkdtemp opendir readFile readdir readlink realpath rename rm
  rmdir stat symlink truncate unlink utimes`;

module.exports = (fs) => {
  // Here the data may also be an iterable of chunks, such as a stream.
  const writer = (write, usualFlag) => async (file, data, given) => {
    const isChunks = typeof data === "object" && !ArrayBuffer.isView(data) && (data?.[Symbol.asyncIterator] || data?.[Symbol.iterator]);
    if (!isChunks) return write(file, data, given);
    const options = toOptions(given);
    const fd = file.fd ?? fs.openSync(file, options.flag ?? usualFlag);
    try {
      for await (const chunk of data) write(fd, chunk, options);
    } finally {
      if (fd !== file.fd) fs.closeSync(fd);
    }
  };

  class FileHandle {
    constructor(fd) { this.fd = fd; }
    read(...values) { return fs.read[PROMISIFIED](this.fd, ...values); }
    write(...values) { return fs.write[PROMISIFIED](this.fd, ...values); }
    readFile(options) { return promises.readFile(this, options); }
    writeFile(data, options) { return promises.writeFile(this, data, options); }
    appendFile(data, options) { return promises.appendFile(this, data, options); }
    async stat(options) { return fs.fstatSync(this.fd, options); }
    async truncate(size) { fs.ftruncateSync(this.fd, size); }
    async sync() { fs.fsyncSync(this.fd); }
    datasync() { return this.sync(); }
    createReadStream(options) { return fs.createReadStream(null, { ...toOptions(options), fd: this }); }
    createWriteStream(options) { return fs.createWriteStream(null, { ...toOptions(options), fd: this }); }
    readLines(options) { return require("../readline.js").createInterface({ input: this.createReadStream(options) }); }
    async close() {
      if (this.fd >= 0) fs.closeSync(this.fd);
      this.fd = -1;
    }
    [Symbol.asyncDispose]() { return this.close(); }
  }

  const promises = {
    constants: fs.constants,
    async *glob(patterns, options) { yield* fs.globSync(patterns, options); },
    watch: fs.watch,
    open: async (path, flags, mode) => new FileHandle(fs.openSync(path, flags, mode)),
    writeFile: writer(fs.writeFileSync, "w"),
    appendFile: writer(fs.appendFileSync, "a"),
  };
  for (const name of CALLS.split(/\s+/)) {
    const call = fs[`${name}Sync`];
    promises[name] = async (...values) => call(...values);
  }
  return promises;
};
