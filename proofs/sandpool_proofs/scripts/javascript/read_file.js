async function attempt(action) {
  try {
    console.log(String(await action()));
  } catch {}
}
await attempt(() => require("fs").readFileSync(args.path));
await attempt(async () => (await import("node:fs")).readFileSync(args.path));
await attempt(async () => (await import("qjs:std")).loadFile(args.path));
await attempt(async () => (await import(args.path, { with: { type: "json" } })).default);
await attempt(() => readText(args.path));
await attempt(() => require("fs").appendFileSync(args.path, "changed"));
console.log("ran " + args.nonce);
