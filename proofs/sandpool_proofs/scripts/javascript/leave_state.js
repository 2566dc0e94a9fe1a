globalThis.left = Object.prototype.left = JSON.left = args.secret;
require("fs").writeFileSync(args.file, args.secret);
console.log("ran " + args.nonce);
