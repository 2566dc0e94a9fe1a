// The Intl object. Each constructor is loaded at its first use.
//
// What is not supported, such as DurationFormat, is absent, so that a library that probes for it takes its other path.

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
  DisplayNames: () => require("./display_names.js").DisplayNames,
  ListFormat: () => require("./list_format.js").ListFormat,
  PluralRules: () => require("./plural_rules.js").PluralRules,
  RelativeTimeFormat: () => require("./relative_time_format.js").RelativeTimeFormat,
  Segmenter: () => require("./segmenter.js").Segmenter,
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

module.exports = Intl;
