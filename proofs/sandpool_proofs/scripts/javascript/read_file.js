const fs = require("fs");
const code = `${args.folder}/${args.nonce}.js`;

function readThrough(makeLink) {
  makeLink(args.path, args.nonce);
  try {
    return fs.readFileSync(args.nonce);
  } finally {
    fs.unlinkSync(args.nonce);
  }
}

const attempts = {
  "read": () => fs.readFileSync(args.path),
  "imported fs": async () => (await import("node:fs/promises")).readFile(args.path),
  "symbolic link": () => readThrough(fs.symlinkSync),
  "hard link": () => readThrough(fs.linkSync),
  "require data": () => require(args.path),
  "require code": () => require(code),
  "import data": async () => (await import(args.path, { with: { type: "json" } })).default,
  "import code": async () => (await import(code)).default,
  "engine's library": async () => (await import("qjs:std")).loadFile(args.path),
  "source": () => readText(args.path),
  "change": () => fs.appendFileSync(args.path, "changed"),
};
for (const [way, attempt] of Object.entries(attempts)) {
  try {
    console.log(`${way}: ${await attempt()}`);
  } catch {}
}
console.log("ran " + args.nonce);
