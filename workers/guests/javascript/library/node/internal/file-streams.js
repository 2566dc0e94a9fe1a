"use strict";
// The streams of fs.createReadStream and fs.createWriteStream.
const { Readable, Writable, finished } = require("../stream.js");
const { toBytes, fromBytes } = require("./codecs.js");
const { checkInteger, refuseOptions } = require("./errors.js");
const { toOptions, toPath } = require("./file-calls.js");
const { open, close, read, write } = require("./file-contents.js");

// Adds to Readable or Writable the opening and the closing of a file.
const overFile = (Base, usualFlags) => class extends Base {
  #handle; // The FileHandle, if the descriptor is one's.
  #failure;

  constructor(path, given) {
    const options = toOptions(given);
    refuseOptions(options, "a file's stream", ["fs"]);
    const { fd, flags = usualFlags, start, autoClose = true, encoding, highWaterMark, emitClose, signal } = options;
    super({ encoding, defaultEncoding: encoding, highWaterMark, emitClose, signal, autoDestroy: autoClose });
    this.#handle = typeof fd === "object" ? fd : null;
    this.fd = fd?.fd ?? fd ?? null;
    this.start = this.pos = start === undefined ? start : checkInteger("start", start, 0);
    if (this.fd !== null) return;
    this.path = toPath(path);
    // The file is opened now, while the stack still names the script's line. A failure is reported later, as an event.
    try {
      this.fd = open(this.path, flags);
    } catch (problem) {
      this.#failure = problem;
    }
  }

  get pending() { return this.fd === null; }

  _construct(done) {
    done(this.#failure);
    if (this.#failure || this.path === undefined) return;
    this.emit("open", this.fd);
    this.emit("ready");
  }

  _destroy(problem, done) {
    try {
      if (this.#handle) this.#handle.close();
      else if (this.fd > 2) close(this.fd);
    } catch (failure) {
      problem ??= failure;
    }
    this.fd = null;
    done(problem);
  }
};

class ReadStream extends overFile(Readable, "r") {
  bytesRead = 0;

  constructor(path, options) {
    super(path, options);
    const end = options?.end ?? Infinity;
    this.end = end === Infinity ? end : checkInteger("end", end, this.start ?? 0);
  }

  _read(size) {
    const bytes = new Uint8Array(Math.min(size, this.end + 1 - (this.pos ?? this.bytesRead)));
    const count = read(this.fd, bytes, 0, bytes.length, this.pos);
    this.bytesRead += count;
    if (this.pos !== undefined) this.pos += count;
    // Promises and timers get their turn between chunks. Otherwise the work of async listeners would pile up to the end.
    internals.setImmediate(() => this.push(count ? fromBytes(count < bytes.length ? bytes.slice(0, count) : bytes) : null));
  }

  close(callback) {
    if (callback) finished(this, callback);
    this.destroy();
  }
}

class WriteStream extends overFile(Writable, "w") {
  bytesWritten = 0;

  // A script often writes a file a line at a time, in one loop. Such text goes straight to the file if nothing is queued
  // ahead of it, since queueing each line would take ten times as long, and far more memory than the line.
  write(chunk, encoding, callback) {
    const { length, corked, ending, destroyed, errored, defaultEncoding } = this._writableState;
    const isClear = this.fd !== null && this.pos === undefined && !(length || corked || ending || destroyed || errored);
    if (isClear && typeof chunk === "string" && !encoding && !callback) {
      const count = internals.fsWrite(this.fd, toBytes(chunk, defaultEncoding), -1);
      if (typeof count === "number") {
        this.bytesWritten += count;
        return true;
      }
    }
    return super.write(chunk, encoding, callback); // This also reports any failure, as an event.
  }

  _write(bytes, _encoding, done) {
    try {
      this.bytesWritten += write(this.fd, bytes, 0, bytes.length, this.pos);
    } catch (problem) {
      return done(problem);
    }
    if (this.pos !== undefined) this.pos += bytes.length;
    done();
  }

  close(callback) {
    if (callback) this.once("close", callback);
    if (!this._writableState.autoDestroy) this.once("finish", () => this.destroy());
    this.end();
  }
}

module.exports = { ReadStream, WriteStream };
