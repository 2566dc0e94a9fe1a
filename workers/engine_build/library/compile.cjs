// Compiles each CommonJS module under in/ to bytecode under out/, by running the engine's own `compile` (library.c).
const fs = require("node:fs");
const path = require("node:path");

const WASM_PAGE = 1 << 16;
let source, written;
const memory = () => Buffer.from(engine.memory.buffer);

const answers = {
  size: () => source.length,
  read: (_part, _offset, to) => source.copy(memory(), to),
  write: (_channel, from, count) => (written = Buffer.from(memory().subarray(from, from + count))),
  pages: () => engine.memory.buffer.byteLength / WASM_PAGE,
  grow: (pages) => engine.memory.grow(pages),
};
// Whatever else the engine asks for, such as the time, makes no difference to the bytecode.
const imports = new Proxy({}, { get: () => new Proxy(answers, { get: (known, name) => known[name] ?? (() => 0) }) });
const engine = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync("engine.wasm")), imports).exports;

for (const name of fs.readdirSync("in", { recursive: true }).filter((name) => name.endsWith(".js"))) {
  source = Buffer.from(`(function (exports, require, module, internals) {${fs.readFileSync(path.join("in", name))}\n})`);
  if (!engine.compile()) throw new Error(`${name}: ${written}`);
  fs.mkdirSync(path.join("out", path.dirname(name)), { recursive: true });
  fs.writeFileSync(path.join("out", name), written);
}
