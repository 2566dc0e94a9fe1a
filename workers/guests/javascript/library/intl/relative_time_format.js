// Intl.RelativeTimeFormat.

const { localeData, chooseLocale, supportedLocales } = require("./locale.js");
const { NumberFormat } = require("./number_format.js");
const { optionsObject, choice } = require("./options.js");
const { PluralRules } = require("./plural_rules.js");

const UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
const literal = (value) => (value ? [{ type: "literal", value }] : []);

class RelativeTimeFormat {
  #resolved;
  #phrases;
  #numbers;
  #plurals;

  constructor(locales = undefined, options = undefined) {
    options = optionsObject(options);
    const locale = chooseLocale(locales, options);
    const numberingSystem = choice(options, "numberingSystem", ["latn"], "latn");
    const style = choice(options, "style", ["long", "short", "narrow"], "long");
    const numeric = choice(options, "numeric", ["always", "auto"], "always");
    this.#resolved = { locale: locale.tag({ nu: numberingSystem }), style, numeric, numberingSystem };
    this.#phrases = localeData(locale, "relative_times");
    this.#numbers = new NumberFormat(locale.base, { roundingMode: "halfEven" });
    this.#plurals = new PluralRules(locale.base, { roundingMode: "halfEven" });
  }

  format(value, unit) {
    return this.formatToParts(value, unit).map((part) => part.value).join("");
  }

  formatToParts(value, givenUnit) {
    const number = +value;
    const unit = `${givenUnit}`.replace(/s$/, "");
    if (!Number.isFinite(number)) throw new RangeError(`a relative time must be a finite number, not ${number}`);
    if (!UNITS.includes(unit)) throw new RangeError(`Invalid unit argument: "${givenUnit}"; use one of ${UNITS.join(", ")}`);
    const { style, numeric } = this.#resolved;
    const phrases = this.#phrases[style === "long" ? unit : `${unit}-${style}`];
    // As in ICU, a word such as "tomorrow" also stands for a number that is within half a hundredth of its own.
    const word = numeric === "auto" && Math.abs(number) < 2.1 && phrases[(Math.sign(number) * Math.round(Math.abs(number) * 100)) / 100];
    if (word) return literal(word);
    const patterns = phrases[number < 0 || Object.is(number, -0) ? "past" : "future"];
    const [before, after] = (patterns[this.#plurals.select(number)] ?? patterns.other).split("{0}");
    const digits = after === undefined ? [] : this.#numbers.formatToParts(Math.abs(number)).map((part) => ({ ...part, unit }));
    return [...literal(before), ...digits, ...literal(after)];
  }

  resolvedOptions() {
    return { ...this.#resolved };
  }

  static supportedLocalesOf(locales) {
    return supportedLocales(locales);
  }
}

module.exports = { RelativeTimeFormat };
