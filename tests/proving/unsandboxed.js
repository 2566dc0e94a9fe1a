// Runs each script on Node itself, in one process, with the guest API and no limits.
const fs = require("fs");
const AsyncFunction = (async () => {}).constructor;

(async () => {
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const job = JSON.parse(line);
    const writeText = (text) => fs.appendFileSync(job.stdout, text);
    const api = {
      require,
      writeText,
      args: job.args,
      readText: () => fs.readFileSync(job.source, "utf8"),
      console: {
        log: (...words) => writeText(words.join(" ") + "\n"),
        error: (...words) => fs.appendFileSync(job.stderr, words.join(" ") + "\n"),
      },
    };
    let failure = null;
    try {
      await AsyncFunction(...Object.keys(api), job.code)(...Object.values(api));
    } catch (error) {
      failure = String(error);
    }
    console.log(JSON.stringify(failure));
  }
})();
