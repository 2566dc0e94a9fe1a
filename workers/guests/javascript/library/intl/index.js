// The Intl object. Each constructor is loaded at its first use.

const { getCanonicalLocales } = require("./locale.js");

const Intl = Object.defineProperty({}, Symbol.toStringTag, { value: "Intl", configurable: true });
internals.define(Intl, { getCanonicalLocales });

// The three oldest constructors may be called without `new`.
function callable(type) {
  const wrapper = new Proxy(type, { apply: (_type, _self, given) => new type(...given) });
  internals.define(type.prototype, { constructor: wrapper });
  return wrapper;
}

const makers = {
  Collator: () => callable(require("./collator.js").Collator),
  DateTimeFormat: () => callable(require("./date_time_format.js").DateTimeFormat),
  NumberFormat: () => callable(require("./number_format.js").NumberFormat),
  ListFormat: () => require("./list_format.js").ListFormat,
  PluralRules: () => require("./plural_rules.js").PluralRules,
  RelativeTimeFormat: () => require("./relative_time_format.js").RelativeTimeFormat,
};
for (const name of Object.keys(makers)) {
  const make = makers[name];
  makers[name] = () => {
    const type = make();
    Object.defineProperty(type.prototype, Symbol.toStringTag, { value: `Intl.${name}`, configurable: true });
    return type;
  };
}
internals.defineLazily(Intl, makers);

const MISSING = {
  DisplayNames: "write the names that you need in an object",
  DurationFormat: "format each part with Intl.NumberFormat's style \"unit\"",
  Locale: "give the locale as a string",
  Segmenter: "split the text with a regular expression, or into code points with [...text]",
  supportedValuesOf: "try the value, and catch the RangeError",
};
for (const [name, advice] of Object.entries(MISSING)) {
  const missing = function () {
    throw new TypeError(`Intl.${name} is not available here; ${advice}`);
  };
  internals.define(Intl, { [name]: missing });
}

module.exports = Intl;
