// Runs the same in Node and in the guest. Each line of `cases` is an expression, or a block that returns, and for each
// this prints its result, or the name and code of what it throws. The modules and samples here are in scope for them.
const [assert, crypto, events, fs, os, path, readline, stream, url, util] =
  "assert crypto events fs os path readline stream url util".split(" ").map((name) => require(name));

const everyByte = Uint8Array.from({ length: 256 }, (_, index) => index);
const encodings = ["utf8", "utf16le", "latin1", "ascii", "hex", "base64", "base64url"];
const digests = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
const urls = [
  ...["http://", "HTTPS://", "https://u:p@", "ftp://", "app://"].flatMap((start) =>
    ["a.example", "A.example.", "a:80", "a:443", "a:080", "a:8080", "a:65536", "a:", "1.2.3.4", "1.2.3", "1.2.3.256", "01.2.3.4", "a.1", "a.0x1",
      "[::0:1]", "bücher.example", "xn--bcher-kva.example", "a b", "a_b-c", "a..b", ""].map((host) => start + host)),
  ...["", "/a/b.c", "/a/./b/..", "/a/%2e%2E/b", "/.a/..b/", "//a\\b", "/a b/é/%zz", "?", "#", "?#", "/?a=1&b=%20+c#d?e", "/a\tb\n "].map((rest) => `https://a.example${rest}`),
  ...Array.from({ length: 95 }, (_, index) => String.fromCharCode(32 + index)).map((mark) => `http://a/x${mark}x?x${mark}x#x${mark}x`),
  "mailto:a@b", "file:///a/../b", "data:text/plain,a b", "/relative", "",
];

function values() {
  const cycle = {};
  cycle.self = cycle;
  return [
    0, -0, 1, "1", NaN, null, undefined, {}, [], [1], ["1"], [undefined], Array(1), { 0: 1 }, { a: 1 }, { a: "1" }, { a: undefined },
    Object.create(null), new (class { a = 1; })(), { [Symbol.for("s")]: 1 }, new Date(0), new Date(1), /a/, /a/g, new Error("a"),
    new Error("b"), new TypeError("a"), new Set([1, {}]), new Set([{}, 1]), new Set(["1", {}]), new Map([[{}, 1]]), new Map([[{}, 2]]),
    new Map([[1, [1]]]), new Map([[1, [2]]]), Buffer.of(1), Uint8Array.of(1), Uint8Array.of(2), Object(1), cycle, new URL("a:b"), new URL("a:c"),
  ];
}

(async () => {
  for (const line of cases) {
    const outcome = await eval(`(async () => ${line})`)().then(
      (value) => ({ value }),
      (problem) => ({ threw: problem.name, code: typeof problem.code === "string" ? problem.code : undefined }),
    );
    console.log(JSON.stringify(outcome, (_, value) => (typeof value === "bigint" ? `${value}n` : value)));
  }
})();
