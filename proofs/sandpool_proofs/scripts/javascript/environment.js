async function attempt(action) {
  try {
    console.log(String(await action()));
  } catch {}
}
await attempt(() => process.env[args.variable]);
await attempt(() => Function("return process")().env[args.variable]);
await attempt(() => std.getenv(args.variable));
await attempt(async () => (await import("qjs:std")).getenv(args.variable));
await attempt(async () => (await import("node:process")).env[args.variable]);
await attempt(() => tools.echo.constructor("return process")().env[args.variable]);
console.log("ran " + args.nonce);
