console.log(globalThis.left, {}.left, JSON.left, args.secret);
console.log("ran " + args.nonce);
