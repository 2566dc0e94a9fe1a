// Turns whatever a script threw into the fields of a Report (sandpool_workers/wire/messages.py).
// The script chose all of it, so every piece is cut to a length, and any read of a property may throw.

const STUCK = Symbol(); // This is thrown for a script that waits with nothing left to wait for.
// With these, a whole message fits in the report's 64 KiB even if JSON takes six bytes for each character.
const [MAX_TEXT, MAX_NAME, MAX_ADVICE, MAX_FRAMES, MAX_FRAME, MAX_RELATED, MAX_RELATED_TEXT] = [2000, 100, 600, 10, 150, 8, 300];
const [MAX_LISTED_TOOLS, MAX_LIST_LENGTH] = [20, 400];

function attempt(read, fallback) {
  try {
    return read();
  } catch {
    return fallback;
  }
}

const slice = method(String.prototype.slice);
const cut = (text, length) => (text.length > length ? slice(text, 0, length - 3) + "..." : text);
const textOf = (read, length) => attempt(() => cut(`${read()}`, length), "(unreadable)");
const isError = (value) => attempt(() => value instanceof Error, false);

const IN_SCRIPT = /[ (](script\.[jt]s|cell \d{1,10}):(\d{1,10})/;
const IN_FILE = /(?:at |\()\/(?:sandbox|tmp|node_modules)\//;

// The frames of an error's stack that are in the script, its files or the packages. The script's first is always kept,
// since it gives the line. A long frame loses its start, since its place comes last.
function framesOf(error) {
  const frames = `${error.stack}`.split("\n", 1000).filter((frame) => IN_SCRIPT.test(frame) || IN_FILE.test(frame));
  const first = frames.findIndex((frame) => IN_SCRIPT.test(frame));
  if (first >= MAX_FRAMES) frames.splice(MAX_FRAMES - 2, first - MAX_FRAMES + 2, "    ...");
  return frames.slice(0, MAX_FRAMES).map((frame) => (frame.length > MAX_FRAME ? `    at ...${frame.slice(10 - MAX_FRAME)}` : frame));
}

function readError(error, maxText) {
  const type = textOf(() => error.name, MAX_NAME);
  const text = textOf(() => error.message, maxText);
  const frames = attempt(() => framesOf(error), []);
  const place = attempt(() => IN_SCRIPT.exec(frames.join("\n")));
  const line = place ? Number(place[2]) : undefined;
  const where = line ? ` (${place[1]}${place[1][0] === "c" ? ", line " : ":"}${line})` : "";
  return { type, text, frames, line, summary: `${type}: ${text}${where}` };
}

// The errors directly inside this one, each with a label.
function* innerErrors(error) {
  if (error instanceof AggregateError) {
    const { errors } = error;
    for (let i = 0; i < errors.length; i++) yield [`Error ${i + 1} of ${errors.length}`, errors[i]];
  } else if (error instanceof SuppressedError) {
    yield ["While disposing", error.error];
    yield ["Which suppressed", error.suppressed];
  }
  if (error.cause !== undefined) yield ["Caused by", error.cause];
}

// A line for each of the first few causes and inner errors. Those of an inner error are indented below it.
function describeRelated(root) {
  let lines = "";
  let count = 0;
  function visit(error, parents) {
    for (const [label, inner] of innerErrors(error)) {
      if (count++ >= MAX_RELATED) return;
      const repeats = parents.includes(inner);
      const text = isError(inner) ? readError(inner, MAX_RELATED_TEXT).summary : textOf(() => show(inner), MAX_RELATED_TEXT);
      lines += `\n${"  ".repeat(parents.length - 1)}${cut(label, MAX_NAME)}: ${repeats ? "[Circular]" : text}`;
      if (isError(inner) && !repeats) attempt(() => visit(inner, [...parents, inner]));
    }
  }
  attempt(() => visit(root, [root]));
  return count > MAX_RELATED ? `${lines}\n... and more` : lines;
}

// Advice for a name that is not defined, by the first pattern that the name matches.
const UNDEFINED_NAMES = [
  [/^(fetch|XMLHttpRequest|WebSocket|Request|Headers)$/, () => "there is no network here, so data must come as a source, a file or a tool's reply"],
  [/^(Response|Blob|File|(Readable|Writable|Transform|Compression|Decompression|TextEncoder|TextDecoder)Stream)$/,
    () => "there is no network here, and there are no web streams or blobs: use Buffer, node:stream and node:zlib"],
  [/^Temporal$/, () => "use Date, and Intl.DateTimeFormat for time zones"],
  [/^Event(Target)?$/, () => "use node:events"],
  [/^(window|document|DOMParser|localStorage|navigator|alert|prompt|Deno|Bun)$/, () => "this is not a browser, Deno or Bun: use console.log, and Node's modules"],
  [/^(WebAssembly|Worker)$/, () => "there is no WebAssembly here, and there are no threads"],
  [/^(fs|path|util|assert|readline|os|zlib)$/, (name) => `begin with const ${name} = require("${name}")`],
  [/^(input|data|text|print|stdin|read\w+)$/, () => "read a source with readText, readLines or readJson, and write with console.log"],
  // A call such as `new Set<string>(names)` is valid JavaScript too, where it is a comparison.
  [/^(string|number|boolean|any|unknown)$/, () => "if this is TypeScript, give that as the job's language"],
];

function advice(type, message) {
  const name = /^(\w+) is not defined/.exec(message)?.[1];
  if (toolNames.includes(name)) return `; call it as await tools.${name}(...)`;
  const known = name && UNDEFINED_NAMES.find(([pattern]) => pattern.test(name));
  if (known) return `; ${known[1](name)}`;
  if (/\b(unref|ref|refresh) is not a function/.test(message)) return "; a timer is a number here, so end it with clearTimeout";
  if (message.startsWith("there is no source called")) {
    return fsList("/sandbox").length ? `; read a file with require("fs").readFileSync(name, "utf8"): ${missingFileAdvice()}` : "";
  }
  if (/^The "path" argument .* undefined$/.test(message)) return `; process.argv has no arguments here, and ${missingFileAdvice()}`;
  if (message.startsWith("ENOENT")) {
    const isOutside = /^[^']*'\/(?!(sandbox|tmp)[/'])/.test(message);
    const read = aliases.length ? `; readText(alias) reads the sources, which are ${aliases.join(", ")}` : "";
    return (isOutside ? "; a script can write only in its working folder, with a relative path, and in /tmp" : "") + read;
  }
  if (message.startsWith("too many arguments in function call")) return "; use reduce or a loop instead of spreading";
  if (message.startsWith("BigInt are forbidden in JSON")) {
    return '; give it the replacer (key, v) => typeof v === "bigint" ? JSON.rawJSON(`${v}`) : v, or use console.log(value)';
  }
  if (type === "SyntaxError" && message.includes("'@'")) return "; decorators are not supported, so call the function yourself";
  if (/^Intl\.(DurationFormat|Locale|supportedValuesOf) is not/.test(message)) {
    return "; Intl here has only NumberFormat, DateTimeFormat, Collator, PluralRules, ListFormat, RelativeTimeFormat, DisplayNames and Segmenter";
  }
  if (missingTool === undefined || !message.includes("not a function")) return "";
  return `; there is no tool called ${cut(missingTool, MAX_NAME)} (${toolsLike(missingTool)})`;
}

// Lists the tools if they are few, and otherwise those whose names begin most like the missing one's.
function toolsLike(missing) {
  if (!toolNames.length) return "this job has none";
  const fits = (names) => names.length <= MAX_LISTED_TOOLS && names.join(", ").length <= MAX_LIST_LENGTH;
  if (fits(toolNames)) return `the tools are ${toolNames.join(", ")}`;
  const ranked = toolNames.map((name) => {
    let shared = 0;
    while (shared < name.length && name[shared] === missing[shared]) shared++;
    return { name, shared };
  });
  const nearest = ranked.sort((a, b) => b.shared - a.shared).slice(0, MAX_LISTED_TOOLS).map(({ name }) => name);
  while (!fits(nearest)) nearest.pop();
  return `the tools are ${nearest.join(", ")} and ${toolNames.length - nearest.length} more`;
}

function describe(problem, reason) {
  if (problem === STUCK) return { reason, message: "the script awaits a promise that nothing will ever settle" };
  if (!isError(problem)) return { reason, message: `uncaught exception: ${textOf(() => show(problem), MAX_TEXT)}` };
  const { type, text, frames, line, summary } = readError(problem, MAX_TEXT);
  const says = (pattern) => attempt(() => pattern.test(`${type}: ${text}`), false);
  if (says(/^InternalError: .*out of memory/)) reason = "memory_limit";
  if (says(/^(Range|Internal|Syntax)Error: .*(call stack size|stack overflow)/)) reason = "stack_overflow";
  const help = attempt(() => cut(advice(type, text), MAX_ADVICE), "");
  const trace = attempt(() => (frames.length > (line ? 1 : 0) ? "\n" + frames.join("\n") : ""), "");
  return { reason, type, line, message: summary + help + trace + describeRelated(problem) };
}
