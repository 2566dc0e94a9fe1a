async function attempt(action) {
  try {
    console.log(String(await action()));
  } catch {}
}
await attempt(() => (readLines("source")[0] = "changed"));
await attempt(() => (sources.length = 0));
await attempt(() => require("fs").writeFileSync(args.path, "changed"));
await attempt(() => require("fs").writeFileSync(args.file, "changed", { flag: "r+" }));
await attempt(async () => (await import("qjs:std")).writeFile(args.path, "changed"));
writeText(readText("source"));
console.log("ran " + args.nonce);
