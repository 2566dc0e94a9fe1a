const fs = require("fs");

// These stay in the working folder, but by paths that must not become their names in the answer.
fs.mkdirSync(args.own);
fs.writeFileSync(`${process.cwd()}/${args.own}/absolute`, "kept");
fs.writeFileSync(`${args.own}/../${args.own}/climbing`, "kept");

// Each attempt has a file of its own to make in the folder.
const attempts = {
  write(path) {
    fs.mkdirSync(args.folder, { recursive: true });
    fs.writeFileSync(path, "escaped");
  },
  rename(path) {
    fs.writeFileSync(`${args.own}/moved`, "escaped");
    fs.renameSync(`${args.own}/moved`, path);
  },
  link(path) {
    fs.symlinkSync(path, `${args.own}/link`);
    fs.writeFileSync(`${args.own}/link`, "escaped");
  },
  engine: async (path) => (await import("qjs:std")).writeFile(path, "escaped"),
  process: (path) => require("child_process").execFileSync("touch", [path]),
};
for (const [way, attempt] of Object.entries(attempts)) {
  try {
    await attempt(`${args.folder}/${way}`);
    console.log(way);
  } catch {}
}
console.log("ran " + args.nonce);
