// Intl.NumberFormat, and toLocaleString for numbers and BigInts.

const { parseDecimal, shifted, readDigitOptions, makeRounder } = require("./digits.js");
const { readData, localeData, chooseLocale, supportedLocales } = require("./locale.js");
const { part, unitPatterns, chooseLayout, makeAffixes } = require("./number_affixes.js");
const { optionsObject, choice, definedOnly, cached } = require("./options.js");

function readStyle(options, locale) {
  const style = choice(options, "style", ["decimal", "percent", "currency", "unit"], "decimal");
  const [currency, unit] = [options.currency, options.unit].map((value) => (value === undefined ? value : `${value}`));
  if (currency !== undefined && !/^[A-Za-z]{3}$/.test(currency)) throw new RangeError(`Invalid currency code: "${currency}"; use one like "USD"`);
  if (style === "currency" && !currency) throw new TypeError("Currency code is required with currency style.");
  const currencyDisplay = choice(options, "currencyDisplay", ["code", "symbol", "narrowSymbol", "name"], "symbol");
  const currencySign = choice(options, "currencySign", ["standard", "accounting"], "standard");
  const unitDisplay = choice(options, "unitDisplay", ["short", "narrow", "long"], "short");
  if (unit !== undefined) unitPatterns(locale, unit, unitDisplay);
  if (style === "unit" && !unit) throw new TypeError("Unit is required with unit style.");
  if (style === "currency") return { style, currency: currency.toUpperCase(), currencyDisplay, currencySign };
  return style === "unit" ? { style, unit, unitDisplay } : { style };
}

function readGrouping(options, fallback) {
  const given = options.useGrouping;
  if (given === undefined || given === "true" || given === "false") return fallback;
  return given === true ? "always" : Boolean(given) && choice(options, "useGrouping", ["min2", "auto", "always"]);
}

// Returns what resolvedOptions does, and the options about digits on their own.
function readOptions(options, locale) {
  const numberingSystem = choice(options, "numberingSystem", ["latn"], "latn");
  const style = readStyle(options, locale);
  const notation = choice(options, "notation", ["standard", "scientific", "engineering", "compact"], "standard");
  const compact = notation === "compact";
  const places = style.currency && notation === "standard" ? (readData("currency_digits")[style.currency] ?? 2) : undefined;
  const digits = readDigitOptions(options, places ?? 0, places ?? (style.style === "percent" ? 0 : 3), compact);
  const compactDisplay = choice(options, "compactDisplay", ["short", "long"], "short");
  const resolved = {
    locale: locale.tag({ nu: numberingSystem }),
    numberingSystem,
    ...style,
    ...digits.counts,
    useGrouping: readGrouping(options, compact ? "min2" : "auto"),
    notation,
    compactDisplay: compact ? compactDisplay : undefined,
    signDisplay: choice(options, "signDisplay", Object.keys(SIGNS), "auto"),
    ...digits.rounding,
  };
  return { resolved, digits };
}

const SIGNS = {
  auto: (negative) => (negative ? "-" : ""),
  never: () => "",
  always: (negative) => (negative ? "-" : "+"),
  exceptZero: (negative, zero) => (zero ? "" : negative ? "-" : "+"),
  negative: (negative, zero) => (negative && !zero ? "-" : ""),
};

// Writes a value as a number with all its digits, which for a BigInt or a string may be more than a double has.
function exactText(value) {
  if (typeof value === "object" && value !== null) {
    const primitive = value[Symbol.toPrimitive]?.("number") ?? value.valueOf();
    value = typeof primitive === "object" ? `${value}` : primitive;
  }
  if (typeof value === "bigint") return `${value}`;
  const number = +value;
  if (typeof value === "string" && number && Number.isFinite(number)) {
    const text = value.trim().toLowerCase();
    return /^0[box]/.test(text) ? `${BigInt(text)}` : text.replace(/^\+/, "");
  }
  return number === 0 && 1 / number < 0 ? "-0" : `${number}`;
}

// Returns a function that puts a separator between the groups of a whole number's digits.
function makeGrouper(pattern, useGrouping, localeMinimum) {
  const groups = /[#0,]+/.exec(pattern)[0].split(",");
  if (!useGrouping) return (whole) => whole;
  const last = groups.length > 1 ? groups.at(-1).length : 3;
  const size = groups.length > 2 ? groups.at(-2).length : last;
  const shortest = last + { always: 1, min2: 2, auto: localeMinimum }[useGrouping];
  return (whole, separator) => {
    if (whole.length < shortest) return whole;
    let end = whole.length - last;
    let text = separator + whole.slice(end);
    for (; end > size; end -= size) text = separator + whole.slice(end - size, end) + text;
    return whole.slice(0, end) + text;
  };
}

// Returns a function from a number's power of ten to the power that the notation takes out of it.
function makeScaler(notation, compact) {
  if (notation === "scientific") return (power) => power;
  if (notation === "engineering") return (power) => 3 * Math.floor(power / 3);
  const exponents = compact.map(({ other }, power) => (other === "0" ? 0 : power + 1 - /0+/.exec(other)[0].length));
  return (power) => exponents[Math.min(power, exponents.length - 1)] ?? 0;
}

function makeFormatter(locales, options) {
  options = optionsObject(options);
  const locale = chooseLocale(locales, options);
  const { resolved, digits } = readOptions(options, locale);
  const layout = chooseLayout(locale, resolved);
  const { symbols, compact } = layout;
  const round = makeRounder(digits);
  const group = makeGrouper(layout.pattern, resolved.useGrouping, localeData(locale, "numbers").minimumGrouping);
  const scale = resolved.notation !== "standard" && makeScaler(resolved.notation, compact);
  const categorize = (layout.wrap || compact) && require("./plural_rules.js").makeCategorizer(locale);
  const signOf = SIGNS[resolved.signDisplay];
  const showsExponent = scale && !compact;
  const percentShift = resolved.style === "percent" ? 2 : 0;
  const knownAffixes = new Map();

  function affixesOf(sign, compactPattern, count, isFinite) {
    const key = categorize || !isFinite ? `${sign} ${compactPattern} ${count} ${isFinite}` : sign;
    return knownAffixes.get(key) ?? knownAffixes.set(key, makeAffixes(layout, sign, compactPattern, count, isFinite)).get(key);
  }

  function roundScaled(decimal, negative) {
    let exponent = scale(decimal.point - 1);
    let number = round(shifted(decimal, -exponent), negative);
    // Rounding may carry into a new digit, so that 999.9K becomes 1M.
    if (number.digits && number.point + exponent > decimal.point && scale(decimal.point) !== exponent) {
      exponent = scale(decimal.point);
      number = round(shifted(number, scale(decimal.point - 1) - exponent), negative);
    }
    number.exponent = exponent;
    return number;
  }

  function compactPatternOf(number, negative) {
    if (!number.exponent) return undefined;
    const patterns = compact[Math.min(number.point - 1 + number.exponent, compact.length - 1)];
    const isOne = !negative && number.digits === "1" && number.point === 1 && !number.fraction;
    const pattern = (isOne && patterns[1]) || (patterns[categorize(number)] ?? patterns.other);
    return pattern === "0" ? undefined : pattern;
  }

  // Returns the digits that are shown, or else the `special` part that stands for them, and the `affixes` around either.
  function prepare(value) {
    const text = typeof value === "number" && value ? `${value}` : exactText(value);
    const negative = text[0] === "-";
    const unsigned = negative ? text.slice(1) : text;
    if (unsigned === "NaN" || unsigned === "Infinity") {
      const special = unsigned === "NaN" ? part("nan", symbols.nan) : part("infinity", symbols.infinity);
      return { special, affixes: affixesOf(signOf(negative, unsigned === "NaN"), undefined, "other", false) };
    }
    const decimal = shifted(parseDecimal(unsigned), percentShift);
    const number = scale ? roundScaled(decimal, negative) : round(decimal, negative);
    // As in ICU, the name of a unit agrees with the whole number, and not with its compact form.
    const count = layout.wrap && (compact ? categorize(round(decimal, negative)) : categorize(number, number.exponent));
    number.affixes = affixesOf(signOf(negative, !number.digits), compact && compactPatternOf(number, negative), count, true);
    return number;
  }

  function exponentParts(exponent) {
    const sign = exponent < 0 ? [part("exponentMinusSign", symbols.minusSign)] : [];
    return [part("exponentSeparator", symbols.exponential), ...sign, part("exponentInteger", `${Math.abs(exponent)}`)];
  }

  function format(value) {
    const { special, whole, fraction, exponent, affixes } = prepare(value);
    if (special) return affixes.prefix + special.value + affixes.suffix;
    if (!affixes.showsDigits) return affixes.prefix + affixes.suffix;
    let text = group(whole, symbols.group);
    if (fraction) text += symbols.decimal + fraction;
    if (showsExponent) for (const piece of exponentParts(exponent)) text += piece.value;
    return affixes.prefix + text + affixes.suffix;
  }

  function formatToParts(value) {
    const { special, whole, fraction, exponent, affixes } = prepare(value);
    const middle = special ? [special] : [];
    if (!special && affixes.showsDigits) {
      for (const piece of group(whole, ",").split(/(,)/)) middle.push(piece === "," ? part("group", symbols.group) : part("integer", piece));
      if (fraction) middle.push(part("decimal", symbols.decimal), part("fraction", fraction));
      if (showsExponent) middle.push(...exponentParts(exponent));
    }
    return [...affixes.before, ...middle, ...affixes.after].map((piece) => ({ ...piece }));
  }

  return { resolved, format, formatToParts };
}

const formatterFor = cached(makeFormatter);

class NumberFormat {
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
    return definedOnly(this.#formatter.resolved);
  }

  static supportedLocalesOf(locales) {
    return supportedLocales(locales);
  }
}

// `prototype` is that of Number or of BigInt. Its valueOf throws for a value of any other type.
function toLocaleString(value, locales, options, prototype) {
  return formatterFor(locales, options).format(prototype.valueOf.call(value));
}

module.exports = { NumberFormat, toLocaleString };
