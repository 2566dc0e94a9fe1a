writeText(readText("source"));
console.log("ran " + args.nonce);
