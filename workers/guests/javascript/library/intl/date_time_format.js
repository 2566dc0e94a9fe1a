// Intl.DateTimeFormat, and the toLocale... methods of Date.

const { PART_TYPES, fieldWriter } = require("./date_fields.js");
const { tokensOf, isField, fill, patternFor } = require("./date_patterns.js");
const { localeData, chooseLocale, supportedLocales } = require("./locale.js");
const { optionsObject, choice, flag, integer, definedOnly, cached } = require("./options.js");
const { findZone, periodAt } = require("./time_zone.js");

const STYLES = ["full", "long", "medium", "short"];
const HOUR_LETTERS = { h11: "K", h12: "h", h23: "H", h24: "k" };
const named = (letter, short = letter) => ({ narrow: letter.repeat(5), short, long: letter.repeat(4) });
const numbered = (letter) => ({ numeric: letter, "2-digit": letter + letter });

// For each option that asks for a field, the token in a skeleton for each of its values.
const COMPONENTS = {
  weekday: named("E"),
  era: named("G"),
  year: numbered("y"),
  month: { ...numbered("M"), ...named("M", "MMM") },
  day: numbered("d"),
  dayPeriod: named("B"),
  hour: numbered("H"),
  minute: numbered("m"),
  second: numbered("s"),
  fractionalSecondDigits: { 1: "S", 2: "SS", 3: "SSS" },
  timeZoneName: { short: "z", long: "zzzz", shortOffset: "O", longOffset: "OOOO" },
};
const DATE_COMPONENTS = ["weekday", "year", "month", "day"];
const TIME_COMPONENTS = ["dayPeriod", "hour", "minute", "second", "fractionalSecondDigits"];
const DEFAULT_DATE = { year: "numeric", month: "numeric", day: "numeric" };
const DEFAULT_TIME = { hour: "numeric", minute: "numeric", second: "numeric" };

// Each way to format a date adds its `defaults` unless one of the components that it `needs` is asked for.
const CONSTRUCTOR = { needs: [...DATE_COMPONENTS, ...TIME_COMPONENTS], defaults: DEFAULT_DATE };
const DATE_AND_TIME = { needs: CONSTRUCTOR.needs, defaults: { ...DEFAULT_DATE, ...DEFAULT_TIME } };
const DATE_ONLY = { needs: DATE_COMPONENTS, defaults: DEFAULT_DATE, refuses: "timeStyle" };
const TIME_ONLY = { needs: TIME_COMPONENTS, defaults: DEFAULT_TIME, refuses: "dateStyle" };

function readHourCycle(options, locale, dates) {
  const hour12 = flag(options, "hour12");
  const hourCycle = choice(options, "hourCycle", Object.keys(HOUR_LETTERS));
  if (hour12 === undefined) return hourCycle ?? locale.keywords.hc ?? (dates.hour === "h" ? "h12" : "h23");
  return hour12 ? (locale.base === "ja-JP" ? "h11" : "h12") : "h23";
}

function readComponents(options) {
  const components = {};
  for (const [name, tokens] of Object.entries(COMPONENTS)) {
    components[name] = name === "fractionalSecondDigits" ? integer(options, name, 1, 3) : choice(options, name, Object.keys(tokens));
  }
  return definedOnly(components);
}

const isHour = (token) => PART_TYPES[token[0]] === "hour";
const withHourLetter = (tokens, letter) => tokens.map((token) => (isHour(token) ? letter.repeat(token.length) : token));

function styledPattern(dates, dateStyle, timeStyle, hourLetter) {
  const [date, time] = [dates.date[dateStyle], dates.time[timeStyle]];
  const pattern = date && time ? fill(dates.joined[dateStyle], time, date) : (date ?? time);
  const fields = tokensOf(pattern).filter(isField);
  if (!time || fields.find(isHour)[0] === hourLetter) return pattern;
  return patternFor(dates, withHourLetter(fields.filter((token) => PART_TYPES[token[0]] !== "dayPeriod"), hourLetter).join(""));
}

// The components that a pattern really has, which resolvedOptions gives in place of those that were asked for.
function componentsOf(fields) {
  const components = {};
  for (const [name, tokens] of Object.entries(COMPONENTS)) {
    const isIt = (token) => (token[0] === "S" ? name === "fractionalSecondDigits" : token[0] !== "a" && PART_TYPES[token[0]] === name);
    const token = fields.find(isIt);
    if (!token) continue;
    const fits = ([, known]) => known.length === token.length && (name !== "timeZoneName" || known === token);
    components[name] = token[0] === "S" ? token.length : (Object.entries(tokens).find(fits)?.[0] ?? "short");
  }
  return components;
}

// Returns the tokens of the pattern that the options ask for, and what resolvedOptions says about that.
function choosePattern(options, dates, hourCycle, { needs, defaults, refuses }) {
  const components = readComponents(options);
  choice(options, "formatMatcher", ["basic", "best fit"]);
  const styles = definedOnly({ dateStyle: choice(options, "dateStyle", STYLES), timeStyle: choice(options, "timeStyle", STYLES) });
  const [style] = Object.keys(styles);
  const [component] = Object.keys(components);
  if (style && component) throw new TypeError(`the option ${component} cannot be used with ${style}; ask for each field instead`);
  if (styles[refuses]) throw new TypeError(`the option ${refuses} cannot be used with this method; use toLocaleString`);
  if (!style && !needs.some((name) => components[name])) Object.assign(components, defaults);

  const letter = HOUR_LETTERS[hourCycle];
  const skeleton = withHourLetter(Object.entries(components).map(([name, value]) => COMPONENTS[name][value]), letter).join("");
  const pattern = style ? styledPattern(dates, styles.dateStyle, styles.timeStyle, letter) : patternFor(dates, skeleton);
  const tokens = withHourLetter(tokensOf(pattern), letter);
  const cycle = components.hour || styles.timeStyle ? { hourCycle, hour12: hourCycle === "h11" || hourCycle === "h12" } : {};
  return { tokens, shown: { ...cycle, ...(style ? styles : componentsOf(tokens.filter(isField))) } };
}

// Turns tokens into pieces, each of which has a type and either a `text` or a function to `write` it.
function compile(tokens, context) {
  const pieces = [];
  for (const token of tokens) {
    if (isField(token)) {
      pieces.push({ type: PART_TYPES[token[0]], write: fieldWriter(token, context) });
    } else {
      const text = token.replace(/''?/g, (quotes) => quotes.slice(1));
      if (pieces.at(-1)?.type === "literal") pieces.at(-1).text += text;
      else pieces.push({ type: "literal", text });
    }
  }
  return pieces;
}

function makeFormatter(locales, options, way) {
  options = optionsObject(options);
  const locale = chooseLocale(locales, options);
  const dates = localeData(locale, "dates");
  const calendar = choice(options, "calendar", ["gregory"], "gregory");
  const numberingSystem = choice(options, "numberingSystem", ["latn"], "latn");
  const hourCycle = readHourCycle(options, locale, dates);
  const zone = findZone(options.timeZone === undefined ? "UTC" : `${options.timeZone}`);
  const { tokens, shown } = choosePattern(options, dates, hourCycle, way);
  const pieces = compile(tokens, { locale, dates, zone, letters: tokens.filter(isField).join("") });

  function momentOf(value) {
    const milliseconds = value === undefined ? Date.now() : Math.trunc(+value);
    if (!(Math.abs(milliseconds) <= 8.64e15)) throw new RangeError("Invalid time value");
    const time = Math.floor(milliseconds / 1000);
    const { offset, daylight } = periodAt(zone, time);
    const local = new Date(milliseconds + offset * 1000);
    if (Number.isNaN(local.getTime())) throw new RangeError("Invalid time value: in this time zone it is beyond the range of a Date");
    return { local, time, offset, daylight };
  }

  function format(value) {
    const moment = momentOf(value);
    let result = "";
    for (let i = 0; i < pieces.length; i++) result += pieces[i].text ?? pieces[i].write(moment);
    // Node gives a plain space where CLDR has a narrow one, as before "AM", though not in formatToParts.
    return result.replaceAll("\u202f", " ");
  }

  function formatToParts(value) {
    const moment = momentOf(value);
    return pieces.map(({ type, text, write }) => ({ type, value: text ?? write(moment) }));
  }

  const tag = locale.tag({ ca: calendar, nu: numberingSystem, hc: hourCycle });
  return { resolved: { locale: tag, calendar, numberingSystem, timeZone: zone.id, ...shown }, format, formatToParts };
}

const formatterFor = cached((locales, options) => makeFormatter(locales, options, CONSTRUCTOR));

class DateTimeFormat {
  #formatter;
  #format;

  constructor(locales = undefined, options = undefined) {
    this.#formatter = formatterFor(locales, options);
  }

  get format() {
    return (this.#format ??= this.#formatter.format.bind());
  }

  formatToParts(value) {
    return this.#formatter.formatToParts(value);
  }

  formatRange() {
    throw new TypeError("formatRange is not available here; format each end, and join them");
  }

  formatRangeToParts() {
    this.formatRange();
  }

  resolvedOptions() {
    return { ...this.#formatter.resolved };
  }

  static supportedLocalesOf(locales) {
    return supportedLocales(locales);
  }
}

function dateMethod(way) {
  const formatterOf = cached((locales, options) => makeFormatter(locales, options, way));
  return (date, locales, options, prototype) => {
    const time = prototype.getTime.call(date);
    return Number.isNaN(time) ? "Invalid Date" : formatterOf(locales, options).format(time);
  };
}

module.exports = {
  DateTimeFormat,
  toLocaleString: dateMethod(DATE_AND_TIME),
  toLocaleDateString: dateMethod(DATE_ONLY),
  toLocaleTimeString: dateMethod(TIME_ONLY),
};
