// Works out the parts that stand before and after a number's digits: its sign, currency, unit and compact name.

const { localeData } = require("./locale.js");

const part = (type, value) => ({ type, value });
const isSpace = (character) => /[\s\u200e\u200f]/.test(character);

// Text as a part of this type, but for any spaces at its ends, which are literals.
function spaced(type, text) {
  let start = 0;
  let end = text.length;
  while (start < end && isSpace(text[start])) start++;
  while (start < end && isSpace(text[end - 1])) end--;
  const parts = [part("literal", text.slice(0, start)), part(type, text.slice(start, end)), part("literal", text.slice(end))];
  return parts.filter(({ value }) => value);
}

// The text before and after the digits in a pattern such as "¤#,##0.00;(¤#,##0.00)", for a sign of "", "-" or "+".
function splitPattern(pattern, sign) {
  const [positive, negative = `-${positive}`] = pattern.split(";");
  const signed = sign === "-" ? negative : (negative.includes("-") ? negative : `-${positive}`).replace("-", "+");
  const [before, after = ""] = (sign ? signed : positive).split(/[#0][#0,.]*/);
  return [before, after];
}

// The patterns of a unit by plural category. One such as "gram-per-day" is put together from those of its two halves.
function unitPatterns(locale, unit, width) {
  const units = localeData(locale, `units_${width}`);
  const [top, bottom, ...more] = unit.split("-per-");
  const exists = (name) => name !== "per" && units[name]?.other !== undefined;
  if (more.length || !exists(top) || (bottom !== undefined && !exists(bottom))) {
    throw new RangeError(`Invalid unit argument: "${unit}"; use a singular name such as "kilometer", "byte" or "mile-per-hour"`);
  }
  if (units[unit]) return units[unit];
  const name = (units[bottom].one ?? units[bottom].other).replace("{0}", "").trim();
  const per = units[bottom].per ?? units.per.other.replace("{1}", name);
  return Object.fromEntries(Object.entries(units[top]).map(([count, pattern]) => [count, per.replace("{0}", pattern)]));
}

// Chooses how a style is written: the `pattern` of the number itself, the `symbols` in it, any `compact` patterns for
// each power of ten, and a function `wrap` from a plural category to the text around all of that, if there is any.
function chooseLayout(locale, options) {
  const { style, currency, currencyDisplay, currencySign, signDisplay, unit, unitDisplay, notation, compactDisplay } = options;
  const numbers = localeData(locale, "numbers");
  const layout = { pattern: numbers.decimal, symbols: { ...numbers.symbols }, compact: numbers[compactDisplay], style };
  if (style === "currency") {
    const own = localeData(locale, "currency_symbols")[currency] ?? {};
    const { symbols } = layout;
    symbols.currency = (currencyDisplay === "code" ? currency : own[currencyDisplay === "symbol" ? "symbol" : "narrow"]) ?? currency;
    symbols.decimal = own.decimal ?? symbols.currencyDecimal ?? symbols.decimal;
    symbols.group = own.group ?? symbols.currencyGroup ?? symbols.group;
    if (currencyDisplay === "name") {
      const names = localeData(locale, "currency_names")[currency] ?? { other: currency };
      const around = numbers.currencyName;
      layout.wrap = (count) => (around[count] ?? around.other).replace("{1}", () => names[count] ?? names.other);
    } else {
      layout.pattern = own.pattern ?? numbers[signDisplay === "never" ? "standard" : currencySign];
      layout.compact &&= numbers.shortCurrency;
    }
  } else if (style !== "decimal") {
    const width = unitDisplay ?? "short";
    if ((style === "percent" || unit === "percent") && width !== "long" && notation !== "compact") {
      layout.pattern = numbers.percent;
    } else {
      const patterns = unitPatterns(locale, unit ?? "percent", width);
      layout.wrap = (count) => patterns[count] ?? patterns.other;
    }
  }
  return layout;
}

function affixParts(affix, { symbols, style }, textType) {
  const special = {
    "-": part("minusSign", symbols.minusSign),
    "+": part("plusSign", symbols.plusSign),
    "%": part(style === "unit" ? "unit" : "percentSign", symbols.percentSign),
    "¤": part("currency", symbols.currency),
  };
  const pieces = affix.match(/[-+%¤]|(?:'[^']*'|[^-+%¤'])+/g) ?? [];
  return pieces.flatMap((piece) => special[piece] ?? spaced(textType, piece.replaceAll("'", "")));
}

function joinLiterals(parts) {
  const joined = [];
  for (const next of parts) {
    if (next.type === "literal" && joined.at(-1)?.type === "literal") joined.push(part("literal", joined.pop().value + next.value));
    else joined.push(next);
  }
  return joined;
}

// Returns the parts `before` and `after` the digits, also as the texts `prefix` and `suffix`, and whether the digits are
// shown at all, since some patterns, such as that of the French "mille", have no place for them.
function makeAffixes(layout, sign, compactPattern, count, isFinite) {
  const texts = splitPattern(compactPattern ?? layout.pattern, sign);
  let [before, after] = texts.map((text) => affixParts(text, layout, compactPattern ? "compact" : "literal"));
  let showsDigits = compactPattern?.includes("0") ?? true;

  // A currency's symbol is kept apart from the digits if it meets them with a letter or a dot.
  const needsSpace = (next, end) => isFinite && next?.type === "currency" && !/[\p{S}\p{Z}]/u.test(next.value.at(end));
  if (needsSpace(before.at(-1), -1)) before.push(part("literal", "\xa0"));
  if (needsSpace(after[0], 0)) after.unshift(part("literal", "\xa0"));

  if (layout.wrap) {
    const type = layout.style === "currency" ? "currency" : "unit";
    const [start, end] = layout.wrap(count).split("{0}");
    if (end === undefined) [before, after, showsDigits] = [[], [], false];
    before = [...spaced(type, start), ...before];
    after = [...after, ...spaced(type, end ?? "")];
  }
  const text = (parts) => parts.map(({ value }) => value).join("");
  return { before: joinLiterals(before), after: joinLiterals(after), prefix: text(before), suffix: text(after), showsDigits };
}

module.exports = { part, unitPatterns, chooseLayout, makeAffixes };
