console.log("ran " + args.nonce);
new Uint8Array(args.size).fill(1).length;
