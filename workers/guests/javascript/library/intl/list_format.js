// Intl.ListFormat.

const { localeData, chooseLocale, supportedLocales } = require("./locale.js");
const { optionsObject, choice } = require("./options.js");

const TYPES = { conjunction: "standard", disjunction: "or", unit: "unit" };

// Spanish changes "y" to "e" before the sound of an i, and "o" to "u" before that of an o.
function spanishJoiner(joiner, next) {
  if (joiner === " y " && /^(i|hi(?![ae]))/i.test(next)) return " e ";
  return joiner === " o " && /^(h?o|8|11( |$))/i.test(next) ? " u " : joiner;
}

class ListFormat {
  #resolved;
  #patterns;
  #isSpanish;

  constructor(locales = undefined, options = undefined) {
    options = optionsObject(options);
    const locale = chooseLocale(locales, options);
    const type = choice(options, "type", Object.keys(TYPES), "conjunction");
    const style = choice(options, "style", ["long", "short", "narrow"], "long");
    this.#resolved = { locale: locale.tag({}), type, style };
    this.#patterns = localeData(locale, "lists")[style === "long" ? TYPES[type] : `${TYPES[type]}-${style}`];
    this.#isSpanish = locale.language === "es";
  }

  format(list) {
    return this.formatToParts(list).map(({ value }) => value).join("");
  }

  formatToParts(list = []) {
    const items = [...list];
    const parts = [];
    items.forEach((item, index) => {
      if (typeof item !== "string") throw new TypeError(`item ${index} of the list is not a string; convert it with String(...)`);
      if (index) {
        const isLast = index === items.length - 1;
        // In every supported locale, a pattern has text only between its two items.
        const pattern = this.#patterns[isLast ? (index === 1 ? 2 : "end") : index === 1 ? "start" : "middle"];
        const joiner = pattern.slice("{0}".length, -"{1}".length);
        const value = this.#isSpanish ? spanishJoiner(joiner, item) : joiner;
        // An empty item has no part, so the text on both sides of it is one literal.
        if (parts.at(-1)?.type === "literal") parts.at(-1).value += value;
        else if (value) parts.push({ type: "literal", value });
      }
      if (item) parts.push({ type: "element", value: item });
    });
    return parts;
  }

  resolvedOptions() {
    return { ...this.#resolved };
  }

  static supportedLocalesOf(locales) {
    return supportedLocales(locales);
  }
}

module.exports = { ListFormat };
