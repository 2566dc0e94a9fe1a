// Splits text at the word boundaries of Unicode's annex 29, as ICU applies them.

// Other scripts need a dictionary, or rules of their own.
const OTHER_SCRIPT = /[^\p{sc=Latn}\p{sc=Grek}\p{sc=Cyrl}\p{sc=Arab}\p{sc=Deva}\p{sc=Zyyy}\p{sc=Zinh}]|[\u3031-\u3035\u309b-\u30fc\uff70]/u;

const MARKS = String.raw`(?:(?!\u200b)[\p{Grapheme_Extend}\p{Mc}\p{Emoji_Modifier}\p{Cf}])*`;
const LETTER = String.raw`(?!\p{M})\p{Alphabetic}`;
const IN_WORD = String.raw`[.'\u2018\u2019\u2024\ufe52\uff07\uff0e\u00b7\u0387\u2027\ufe13:\ufe55\uff1a]`;
const IN_NUMBER = String.raw`[.'\u2018\u2019\u2024\ufe52\uff07\uff0e,;\u037e\u060c\u060d\u066c\u2044\ufe50\ufe54\uff0c\uff1b]`;
const DIGIT = String.raw`[\p{Nd}\u066b]`;
const CONNECTOR = String.raw`[\p{Pc}\u202f]`;
const joined = (unit, middle) => `${unit}${MARKS}(?:${middle}${MARKS}(?=${unit}))?`;
const WORD = `(?:${joined(LETTER, IN_WORD)}|${joined(DIGIT, IN_NUMBER)}|${CONNECTOR}${MARKS})+`;
const OTHER = String.raw`(?:[ \u1680\u2000-\u2006\u2008-\u200a\u205f\u3000]+|\p{RI}${MARKS}\p{RI}|.)${MARKS}`;
const JOINED_EMOJI = String.raw`(?:(?<=\u200d)\p{Extended_Pictographic}${MARKS})*`;
const SEGMENT = new RegExp(String.raw`\r\n|[\n-\r\x85\u2028\u2029]|(?:(${WORD})|${OTHER})${JOINED_EMOJI}`, "gu");
// To ICU, a lone connector is no word, and nor is what ends in a connector with a mark.
const NO_WORD = new RegExp(`^${CONNECTOR}$|${CONNECTOR}(?!$)${MARKS}$`, "u");

function* wordSegments(input) {
  const other = OTHER_SCRIPT.exec(input);
  if (other) throw new RangeError(`words cannot be found here in the script of "${other[0]}"; match(/\\p{L}+/gu) finds runs of letters`);
  for (const { 0: segment, 1: word, index } of input.matchAll(SEGMENT)) {
    yield { segment, index, input, isWordLike: word !== undefined && !NO_WORD.test(word) };
  }
}

module.exports = { wordSegments };
