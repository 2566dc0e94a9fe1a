// Intl.PluralRules, and the plural categories that the other formatters need.

const { parseDecimal, readDigitOptions, makeRounder } = require("./digits.js");
const { chooseLocale, supportedLocales } = require("./locale.js");
const { optionsObject, choice } = require("./options.js");

function rulesOf({ name, language }, type) {
  const rules = require("./data/plurals.js")[type];
  return rules[name] ?? rules[language];
}

// Rules look only at a number's last digits, and at whether it is small. So a long one is cut to what a double can hold.
const operand = (digits) => (digits.length > 15 && +digits >= 1e15 ? 1e15 + +digits.slice(-15) : +digits);

// Returns a function that gives the category of a number from its digits as they are shown. In compact or scientific
// notation, those are multiplied by ten to the power of `exponent`.
function makeCategorizer(locale, type = "cardinal") {
  const tests = Object.entries(rulesOf(locale, type));
  return ({ whole, fraction }, exponent = 0) => {
    if (exponent > 0) [whole, fraction] = [whole + fraction.slice(0, exponent).padEnd(exponent, "0"), fraction.slice(exponent)];
    if (exponent < 0) [whole, fraction] = [whole.slice(0, exponent), whole.slice(exponent).padStart(-exponent, "0") + fraction];
    const i = operand(whole);
    const f = operand(fraction);
    const t = f && operand(fraction.replace(/0+$/, ""));
    // No rule tells one fraction from another by the operand n, so any fraction will do for it.
    for (const [category, test] of tests) if (test(f ? i + 0.5 : i, i, fraction.length, f, t, exponent)) return category;
    return "other";
  };
}

class PluralRules {
  #resolved;
  #round;
  #categorize;

  constructor(locales = undefined, options = undefined) {
    options = optionsObject(options);
    const locale = chooseLocale(locales, options);
    const type = choice(options, "type", ["cardinal", "ordinal"], "cardinal");
    choice(options, "notation", ["standard"]);
    const digits = readDigitOptions(options, 0, 3, false);
    this.#round = makeRounder(digits);
    this.#categorize = makeCategorizer(locale, type);
    this.#resolved = () => ({
      locale: locale.tag({}, locale.name === "pt-PT" ? locale.name : locale.language),
      type,
      ...digits.counts,
      pluralCategories: [...Object.keys(rulesOf(locale, type)), "other"],
      ...digits.rounding,
    });
  }

  select(value) {
    const number = +value;
    return Number.isFinite(number) ? this.#categorize(this.#round(parseDecimal(`${Math.abs(number)}`), number < 0)) : "other";
  }

  selectRange() {
    throw new TypeError("selectRange is not available here; use select with the end of the range");
  }

  resolvedOptions() {
    return this.#resolved();
  }

  static supportedLocalesOf(locales) {
    return supportedLocales(locales);
  }
}

module.exports = { PluralRules, makeCategorizer };
