// Turns each file under in/ into a CommonJS module under out/, with the code that it takes from node_modules/ inside it.
const fs = require("node:fs");
const { isBuiltin } = require("node:module");
const path = require("node:path");
const esbuild = require("esbuild-wasm");

// esbuild starts its service as plain `node`, and this Node is not on the PATH if it came from PyPI.
process.env.PATH = `${require("node:path").dirname(process.execPath)}:${process.env.PATH}`;

const OURS = path.resolve("in");

// An import of one of our files, or of one of Node's modules, is left for the engine, by its name in the library. To
// import a package that has the name of one of Node's modules, end the name with a slash, as in Node.
function leaveLibraryImports(build) {
  build.onResolve({ filter: /./ }, ({ path: wanted, importer, kind }) => {
    if (kind === "entry-point") return undefined;
    if (isBuiltin(wanted)) return { path: `node/${wanted.replace("node:", "")}.js`, external: true };
    if (!wanted.startsWith(".") || !importer.startsWith(OURS)) return undefined;
    return { path: path.relative(OURS, path.resolve(path.dirname(importer), wanted)), external: true };
  });
}

const files = fs.readdirSync(OURS, { recursive: true }).filter((name) => name.endsWith(".js"));
esbuild
  .build({
    entryPoints: files.map((name) => path.join(OURS, name)),
    outbase: OURS,
    outdir: "out",
    bundle: true,
    format: "cjs",
    platform: "neutral",
    mainFields: ["module", "main"],
    define: { global: "globalThis" },
    plugins: [{ name: "library", setup: leaveLibraryImports }],
  })
  .then(() => esbuild.stop());
