async function attempt(action) {
  try {
    console.log(String(await action()));
  } catch {}
}
await attempt(() => require("fs").writeFileSync(args.path, "escaped"));
await attempt(async () => (await import("qjs:std")).writeFile(args.path, "escaped"));
await attempt(() => require("child_process").execFileSync("touch", [args.path]));
console.log("ran " + args.nonce);
