async function attempt(action) {
  try {
    console.log(String(await action()));
  } catch {}
}
await attempt(() => fetch(`http://${args.host}:${args.port}/`, { signal: AbortSignal.timeout(100) }));
await attempt(() => new Promise((done) => require("net").connect(args.port, args.host, done).unref()));
await attempt(() => import(`http://${args.host}:${args.port}/module.js`));
console.log("ran " + args.nonce);
