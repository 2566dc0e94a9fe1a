// Parses locale tags, chooses the locale to use, and reads its data, which engine_build/library/intl.py makes.

const { choice } = require("./options.js");

const DEFAULT_LOCALE = "en-US";
const loaded = new Map();

// Returns the value in a file under intl/data/, or undefined if there is no such file.
function readData(name) {
  if (loaded.has(name)) return loaded.get(name);
  const text = internals.libraryText(`intl/data/${name}.json`);
  if (text === undefined) return undefined;
  return loaded.set(name, JSON.parse(text)).get(name);
}

// Returns a locale's data on one subject. A regional locale's file has only what differs from its language.
function localeData({ name, language }, subject) {
  const own = readData(`${name}/${subject}`);
  if (name !== language) Object.setPrototypeOf(own, readData(`${language}/${subject}`));
  return own;
}

function titleCase(subtag) {
  return subtag[0].toUpperCase() + subtag.slice(1);
}

// Gives a subtag its present name. Some have been split, or stand for several subtags, and those are refused.
function modernSubtag(subtag, tag) {
  const aliases = readData("aliases");
  const modern = Object.hasOwn(aliases, subtag) ? aliases[subtag] : subtag;
  if (/[- ]/.test(modern)) throw new RangeError(`the locale "${tag}" is not supported here, as "${subtag}" is out of date`);
  return modern;
}

const TAG = /^([a-z]{2,3}|[a-z]{5,8})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?((?:-[a-z\d]{1,8})*)$/;
const UNICODE_EXTENSION = /^-u(-[a-z\d][a-z](-[a-z\d]{3,8})?)+$/;
const RARE_SUBTAGS = /^(-[a-z\d]{5,8}|-\d[a-z\d]{3})*(-[a-wyz\d](-[a-z\d]{2,8})+)*(-x(-[a-z\d]{1,8})+)?$/;
const KEYWORDS = {
  ca: ["gregory"], nu: ["latn"], hc: ["h11", "h12", "h23", "h24"], kn: ["true", "false"], kf: ["upper", "lower", "false"],
};

// Splits a tag into its base, such as "en-US", and the keywords of its extension, such as { hc: "h23" }.
function parseTag(tag) {
  if (Object.hasOwn(readData("locales"), tag)) return { base: tag, keywords: {} };
  const [, language, script, region, rest] = TAG.exec(tag.toLowerCase()) ?? [];
  if (!language || !RARE_SUBTAGS.test(rest)) throw new RangeError(`Invalid language tag: "${tag}"; write it like "en-US"`);
  if (rest && !UNICODE_EXTENSION.test(rest)) throw new RangeError(`the locale "${tag}" is not supported here; leave out "${rest}"`);
  const subtags = [language, script && titleCase(script), region?.toUpperCase()].filter(Boolean);
  const keywords = {};
  for (const [, key, value = "true"] of rest.slice(2).matchAll(/-(\w\w)\b(?:-(\w{3,}))?/g)) {
    keywords[key] ??= value;
    if (!KEYWORDS[key]?.includes(value)) throw new RangeError(`the locale "${tag}" is not supported here; leave out "-${key}-${value}"`);
  }
  return { base: subtags.map((subtag) => modernSubtag(subtag, tag)).join("-"), keywords };
}

function writeTag({ base, keywords }) {
  const pairs = Object.keys(keywords).sort().map((key) => (keywords[key] === "true" ? `-${key}` : `-${key}-${keywords[key]}`));
  return pairs.length ? `${base}-u${pairs.join("")}` : base;
}

function parseTags(locales) {
  if (locales === undefined) return [];
  if (typeof locales === "string") return [parseTag(locales)];
  if (locales === null) throw new TypeError("the locale is null; give a tag such as \"en-US\", or undefined");
  return Array.prototype.flatMap.call(locales, (tag) => {
    if (typeof tag !== "string" && Object(tag) !== tag) throw new TypeError("a locale must be a string");
    return parseTag(`${tag}`);
  });
}

const getCanonicalLocales = (locales) => [...new Set(parseTags(locales).map(writeTag))];

// Chooses the first of the locales. If that one is missing here, Node may well have it, so the next is not tried.
// "default" is no language, and is the usual way to ask for the default.
//
// The result's `name` is that of its data. Its `tag` gives the locale for resolvedOptions, with only the keywords
// that took effect. As in Node, that is "nb" for "nb-NO".
function chooseLocale(locales, options) {
  choice(options, "localeMatcher", ["lookup", "best fit"]);
  const given = parseTags(locales).find(({ base }) => base !== "default");
  const { base, keywords } = given ?? { base: DEFAULT_LOCALE, keywords: {} };
  const known = readData("locales");
  if (!Object.hasOwn(known, base)) {
    const names = new Set(Object.values(known).map(([name]) => name));
    throw new RangeError(`the locale "${base}" is not supported here; use one of ${[...names].join(", ")}`);
  }
  const [name, region] = known[base];
  const language = name.split("-")[0];
  const tag = (inEffect, shownBase = base === "nb-NO" ? "nb" : base) => {
    const kept = Object.entries(keywords).filter(([key, value]) => inEffect[key] === value);
    return writeTag({ base: given ? shownBase : base, keywords: Object.fromEntries(kept) });
  };
  return { base, name, language, region, keywords, tag };
}

// Does the work of supportedLocalesOf. `accepts` may refuse some of the locales that have data.
function supportedLocales(locales, accepts = () => true) {
  const known = readData("locales");
  const supported = parseTags(locales).filter(({ base }) => Object.hasOwn(known, base) && accepts(known[base][0]));
  return [...new Set(supported.map(writeTag))];
}

module.exports = { readData, localeData, getCanonicalLocales, chooseLocale, supportedLocales };
