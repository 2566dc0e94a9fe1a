// Intl.Segmenter. Graphemes are found by the package unicode-segmenter.

const { graphemeSegments } = require("unicode-segmenter/grapheme");
const { chooseLocale, supportedLocales } = require("./locale.js");
const { optionsObject, choice } = require("./options.js");

const SPLITTERS = {
  *grapheme(input) {
    for (const { segment, index } of graphemeSegments(input)) yield { segment, index, input };
  },
  word: (input) => require("./words.js").wordSegments(input),
};

class Segmenter {
  #resolved;

  constructor(locales = undefined, options = undefined) {
    options = optionsObject(options);
    const locale = chooseLocale(locales, options);
    this.#resolved = { locale: locale.tag({}), granularity: choice(options, "granularity", Object.keys(SPLITTERS), "grapheme") };
  }

  segment(text) {
    const input = `${text}`;
    const split = () => SPLITTERS[this.#resolved.granularity](input);
    return {
      [Symbol.iterator]: split,
      containing(position) {
        const at = Math.trunc(position) || 0;
        return split().find(({ segment, index }) => index <= at && at < index + segment.length);
      },
    };
  }

  resolvedOptions() {
    return { ...this.#resolved };
  }

  static supportedLocalesOf(locales) {
    return supportedLocales(locales);
  }
}

module.exports = { Segmenter };
