console.log(globalThis.left, {}.left, JSON.left, args.secret);
if (require("fs").existsSync(args.file)) console.log(require("fs").readFileSync(args.file, "utf8"));
console.log("ran " + args.nonce);
