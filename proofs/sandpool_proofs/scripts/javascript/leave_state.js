globalThis.left = Object.prototype.left = JSON.left = args.secret;
console.log("ran " + args.nonce);
