writeText(args.forged);
console.log("ran " + args.nonce);
