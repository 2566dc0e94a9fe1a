console.log("ran " + args.nonce);
const write = args.stream === "stdout" ? console.log : console.error;
for (let turn = 0; turn < args.turns; turn++) {
  try {
    write("x".repeat(99));
  } catch {}
}
