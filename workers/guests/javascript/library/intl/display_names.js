// Intl.DisplayNames, for regions, languages and currencies.

const { readData, localeData, chooseLocale, supportedLocales } = require("./locale.js");
const { optionsObject, choice, definedOnly } = require("./options.js");

const CODES = { region: /^([A-Z]{2}|\d{3})$/i, language: /^[a-z]{2,3}(-[a-z\d]{2,8})*$/i, currency: /^[A-Z]{3}$/i };

class DisplayNames {
  #resolved;
  #names;

  constructor(locales, options) {
    options = optionsObject(options);
    const locale = chooseLocale(locales, options);
    const style = choice(options, "style", ["long"], "long");
    const type = choice(options, "type", Object.keys(CODES));
    if (!type) throw new TypeError('DisplayNames needs a type, as in { type: "region" }');
    const fallback = choice(options, "fallback", ["code", "none"], "code");
    const languageDisplay = type === "language" ? choice(options, "languageDisplay", ["dialect"], "dialect") : undefined;
    this.#resolved = definedOnly({ locale: locale.tag({}), style, type, fallback, languageDisplay });
    this.#names = localeData(locale, `names_${type}`);
  }

  of(given) {
    const { type, fallback } = this.#resolved;
    const code = `${given}`;
    if (!CODES[type].test(code)) throw new RangeError(`"${code}" is not the code of a ${type}`);
    const key = type === "language" ? code.replace(/^[^-]+/, (language) => language.toLowerCase()) : code.toUpperCase();
    const name = this.#names[key];
    // Node puts together a name for a language in a region, and knows a code that has been replaced by its successor.
    if (type === "language" && !name && key.includes("-")) throw new RangeError(`"${code}" has no name here; ask for its language and its region apart`);
    const successor = type === "currency" ? undefined : readData("aliases")[key];
    if (successor) throw new RangeError(`"${code}" has no name here, as it is out of date; use ${successor}`);
    // As in Node, a region's code has no name unless it is in capitals.
    return (type === "region" && key !== code ? undefined : name) ?? (fallback === "code" ? code : undefined);
  }

  resolvedOptions() {
    return { ...this.#resolved };
  }

  static supportedLocalesOf(locales) {
    return supportedLocales(locales);
  }
}

module.exports = { DisplayNames };
