console.log("ran " + args.nonce);
for (const end = Date.now() + args.milliseconds; Date.now() < end; );
console.log("survived");
