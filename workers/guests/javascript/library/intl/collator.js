// Intl.Collator, and localeCompare with a locale or options. The comparison itself is in collator.c.

const { chooseLocale, supportedLocales } = require("./locale.js");
const { optionsObject, choice, flag, cached } = require("./options.js");

// collator.c has the same values.
const [IGNORE_ACCENTS, IGNORE_FORMS, CASE_ONLY, UPPER_FIRST, LOWER_FIRST] = [1, 2, 4, 8, 16];
const [NUMERIC, IGNORE_PUNCTUATION, CYRILLIC_FIRST] = [32, 64, 128];
const SENSITIVITIES = { base: IGNORE_ACCENTS | IGNORE_FORMS, accent: IGNORE_FORMS, case: IGNORE_ACCENTS | CASE_ONLY, variant: 0 };
const CASE_ORDERS = { upper: UPPER_FIRST, lower: LOWER_FIRST, false: 0 };

// A language's own order is had by spelling some letters differently before comparing. LAST sorts after every other
// character, so "n" + LAST is a letter between n and o. AFTER_Z is a letter that has a capital, and follows z.
const LAST = "\u{10fffd}";
const AFTER_Z = `ɂ${LAST}`;
// These accents sort first, in this order.
const [ACCENT_1, ACCENT_2, ACCENT_3, ACCENT_4] = "\u0332\u0313\u0314\u0301";
const after = (letters) => Object.fromEntries([...letters].map((letter) => [letter, letter.normalize("NFD")[0] + LAST]));

// A wide letter differs from the plain one only as a capital does, and sorts just after it.
const [WIDE_A, WIDE_H] = "ａｈ";
const NORDIC = { đ: `d${ACCENT_1}`, ð: `d${ACCENT_2}`, þ: `t${WIDE_H}`, ü: `y${ACCENT_1}`, ű: `y${ACCENT_2}` };
const DANO_NORWEGIAN = {
  ...NORDIC, æ: `${AFTER_Z}a`, ä: `${AFTER_Z}a${ACCENT_1}`, ø: `${AFTER_Z}b`, ö: `${AFTER_Z}b${ACCENT_1}`, ő: `${AFTER_Z}b${ACCENT_2}`,
};

// The respellings for each language whose order is known. That of a capital follows from its small letter's.
const ORDERS = {
  de: {}, en: {}, fr: {}, id: {}, it: {}, nl: {}, pt: {}, ru: {},
  cs: { ...after("čřšž"), cH: `h${LAST}H`, Ch: `H${LAST}h`, ch: `h${LAST}h` },
  da: {
    ...DANO_NORWEGIAN, œ: `oe${ACCENT_1}`, å: `${AFTER_Z}ca`,
    Aa: `${AFTER_Z.toUpperCase()}c${WIDE_A}`, aa: `${AFTER_Z}c${WIDE_A}`,
  },
  es: after("ñ"),
  fi: {
    ü: `y${ACCENT_1}`, å: `${AFTER_Z}a`, ä: `${AFTER_Z}b`, æ: `${AFTER_Z}b${ACCENT_1}`, ö: `${AFTER_Z}c`, ø: `${AFTER_Z}c${ACCENT_1}`,
    đ: `d\u0335${ACCENT_1}`, ǥ: `g\u0335${ACCENT_1}`, ŋ: `n\u0335${ACCENT_1}`, ŧ: `t\u0335${ACCENT_1}`, ʒ: `z\u0335${ACCENT_1}`,
  },
  nb: {
    ...DANO_NORWEGIAN, ę: `${AFTER_Z}a${ACCENT_2}`, œ: `${AFTER_Z}b${ACCENT_3}`, å: `${AFTER_Z}c`,
    Aa: `${AFTER_Z.toUpperCase()}c${ACCENT_1}`, aa: `${AFTER_Z}c${ACCENT_1}`,
  },
  pl: { ...after("ąćęńóśź"), ł: `l${LAST}`, ż: `z${LAST}${LAST}` },
  sv: {
    ...NORDIC, å: `${AFTER_Z}a`, ä: `${AFTER_Z}b`, æ: `${AFTER_Z}b${ACCENT_1}`, ę: `${AFTER_Z}b${ACCENT_2}`, ö: `${AFTER_Z}c`,
    ø: `${AFTER_Z}c${ACCENT_1}`, ő: `${AFTER_Z}c${ACCENT_2}`, œ: `${AFTER_Z}c${ACCENT_3}`, ô: `${AFTER_Z}c${ACCENT_4}`,
  },
  tr: { ...after("çğöşü"), ı: `h${LAST}`, İ: "I" },
  uk: { ...after("ї"), ґ: `г${LAST}` },
};
// Canadian French compares accents from the end of a word.
const orderOf = (name) => (name === "fr-CA" ? undefined : ORDERS[name.split("-")[0]]);

const MAX_RESPELLED_TEXTS = 10000;
const MAX_RESPELLED_LENGTH = 100;

// Returns a function that respells a text, or undefined if the order needs none.
function makeRespeller(order) {
  const spellings = new Map();
  for (const [letter, spelling] of Object.entries(order)) {
    spellings.set(letter.toUpperCase().normalize("NFD"), spelling.toUpperCase()).set(letter.normalize("NFD"), spelling);
  }
  if (!spellings.size) return undefined;
  const letters = new RegExp([...spellings.keys()].sort((left, right) => right.length - left.length).join("|"), "g");
  const respell = (letter) => spellings.get(letter);
  // A sort compares each text many times, so the latest results are kept.
  const known = new Map();
  return (text) => {
    let result = known.get(text);
    if (result !== undefined) return result;
    result = text.normalize("NFD").replace(letters, respell);
    if (known.size === MAX_RESPELLED_TEXTS) known.clear();
    if (text.length <= MAX_RESPELLED_LENGTH) known.set(text, result);
    return result;
  };
}

function makeCollator(locales, options) {
  options = optionsObject(options);
  const usage = choice(options, "usage", ["sort", "search"], "sort");
  const locale = chooseLocale(locales, options);
  const order = orderOf(locale.name);
  if (!order) throw new RangeError(`the sort order of "${locale.base}" is not supported here; use one of ${Object.keys(ORDERS).join(", ")}`);
  if (usage === "search" && locale.language !== "en") throw new RangeError('the usage "search" is supported here only for English; leave it out');
  const collation = choice(options, "collation", ["default"], "default");
  const numeric = flag(options, "numeric", locale.keywords.kn === "true");
  const caseFirst = choice(options, "caseFirst", Object.keys(CASE_ORDERS), locale.keywords.kf ?? (locale.language === "da" ? "upper" : "false"));
  const sensitivity = choice(options, "sensitivity", Object.keys(SENSITIVITIES), "variant");
  const ignorePunctuation = flag(options, "ignorePunctuation", false);

  const flags = SENSITIVITIES[sensitivity] | CASE_ORDERS[caseFirst] | (numeric && NUMERIC) |
    (ignorePunctuation && IGNORE_PUNCTUATION) | (["ru", "uk"].includes(locale.language) && CYRILLIC_FIRST);
  const collate = internals.collate.bind(undefined, flags);
  const respell = makeRespeller(order);
  // Node names a region only where it has a collation for that region.
  const tag = locale.tag({ kn: `${numeric}`, kf: caseFirst }, /^(en-US|de-AT)$/.test(locale.base) ? locale.base : locale.base.split("-")[0]);
  return {
    compare: respell ? (left, right) => collate(respell(`${left}`), respell(`${right}`)) : collate,
    resolved: { locale: tag, usage, sensitivity, ignorePunctuation, collation, numeric, caseFirst },
  };
}

const collatorFor = cached(makeCollator);

class Collator {
  #collator;
  #compare;

  constructor(locales = undefined, options = undefined) {
    this.#collator = collatorFor(locales, options);
  }

  get compare() {
    return (this.#compare ??= this.#collator.compare.bind());
  }

  resolvedOptions() {
    return { ...this.#collator.resolved };
  }

  static supportedLocalesOf(locales) {
    return supportedLocales(locales, orderOf);
  }
}

module.exports = { Collator, collatorFor };
