// Rounds numbers in decimal, for NumberFormat and PluralRules. As in ICU, a number is first written in its shortest form,
// so 1.005 rounds up to 1.01 although its binary value is a little less.
//
// A decimal is { digits, point }: its digits without zeros at either end, and how many come before the decimal point.
// So 0.05 is { digits: "5", point: -1 }. Zero has no digits, and a point of 1.

const { choice, integer } = require("./options.js");

const ZERO = { digits: "", point: 1 };

function trimmed(digits, point) {
  let start = 0;
  let end = digits.length;
  while (digits[start] === "0") start++;
  if (start === end) return ZERO;
  while (digits[end - 1] === "0") end--;
  return { digits: digits.slice(start, end), point: point - start };
}

// Reads a number that has no sign, such as "12.5" or "1e-7".
function parseDecimal(text) {
  let exponent = 0;
  const e = text.indexOf("e");
  if (e >= 0) {
    exponent = +text.slice(e + 1);
    text = text.slice(0, e);
  }
  const dot = text.indexOf(".");
  return dot < 0 ? trimmed(text, text.length + exponent) : trimmed(text.slice(0, dot) + text.slice(dot + 1), dot + exponent);
}

// Multiplies by a power of ten.
const shifted = (decimal, power) => (power && decimal.digits ? { digits: decimal.digits, point: decimal.point + power } : decimal);

// Whether each mode rounds away from zero. `half` is negative, zero or positive as the remainder is below, at or above half.
const ROUNDS_AWAY = {
  ceil: (_half, negative) => !negative,
  floor: (_half, negative) => negative,
  expand: () => true,
  trunc: () => false,
  halfCeil: (half, negative) => half > 0 || (half === 0 && !negative),
  halfFloor: (half, negative) => half > 0 || (half === 0 && negative),
  halfExpand: (half) => half >= 0,
  halfTrunc: (half) => half > 0,
  halfEven: (half, _negative, odd) => half > 0 || (half === 0 && odd),
};

// Rounds to so many places after the decimal point, which may be fewer than none.
function roundToPlaces(decimal, places, roundsAway, negative) {
  const { digits, point } = decimal;
  const kept = point + places;
  if (kept >= digits.length || !digits) return decimal;
  const half = kept < 0 ? -1 : digits[kept] - 5 || digits.length - kept - 1;
  if (!roundsAway(half, negative, kept > 0 && digits[kept - 1] % 2 === 1)) return kept > 0 ? trimmed(digits.slice(0, kept), point) : ZERO;
  if (kept <= 0) return { digits: "1", point: 1 - places };
  let last = kept - 1;
  while (digits[last] === "9") last--;
  return last < 0 ? { digits: "1", point: point + 1 } : { digits: digits.slice(0, last) + (+digits[last] + 1), point };
}

// Rounds to a multiple of `increment` in the last place.
function roundToIncrement({ digits, point }, places, increment, roundsAway, negative) {
  const extra = Math.max(0, digits.length - point - places);
  const value = BigInt(digits.padEnd(point + places + extra, "0"));
  const step = BigInt(increment) * 10n ** BigInt(extra);
  const [steps, remainder] = [value / step, value % step];
  const away = remainder > 0n && roundsAway(Math.sign(Number(2n * remainder - step)), negative, steps % 2n === 1n);
  return shifted(parseDecimal(`${(steps + BigInt(away)) * BigInt(increment)}`), -places);
}

const INCREMENTS = [1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 2500, 5000];

// Reads the options about digits, as ECMA-402's SetNumberFormatDigitOptions does. The result has two parts, since
// resolvedOptions lists other things between them.
function readDigitOptions(options, leastPlaces, mostPlaces, compact) {
  const counts = { minimumIntegerDigits: integer(options, "minimumIntegerDigits", 1, 21, 1) };
  const rounding = {
    roundingIncrement: integer(options, "roundingIncrement", 1, 5000, 1),
    roundingMode: choice(options, "roundingMode", Object.keys(ROUNDS_AWAY), "halfExpand"),
    roundingPriority: choice(options, "roundingPriority", ["auto", "morePrecision", "lessPrecision"], "auto"),
    trailingZeroDisplay: choice(options, "trailingZeroDisplay", ["auto", "stripIfInteger"], "auto"),
  };
  if (!INCREMENTS.includes(rounding.roundingIncrement)) throw new RangeError(`roundingIncrement must be one of ${INCREMENTS.join(", ")}`);
  const hasIncrement = rounding.roundingIncrement !== 1;
  const hasSignificant = options.minimumSignificantDigits !== undefined || options.maximumSignificantDigits !== undefined;
  const hasPlaces = options.minimumFractionDigits !== undefined || options.maximumFractionDigits !== undefined;
  const usesBoth = rounding.roundingPriority !== "auto";

  if (compact && !usesBoth && !hasSignificant && !hasPlaces) {
    Object.assign(counts, { minimumFractionDigits: 0, maximumFractionDigits: 0, minimumSignificantDigits: 1, maximumSignificantDigits: 2 });
    rounding.roundingPriority = "morePrecision";
  } else {
    if (usesBoth || !hasSignificant) {
      const most = integer(options, "maximumFractionDigits", 0, 100);
      const least = integer(options, "minimumFractionDigits", 0, 100, Math.min(leastPlaces, most ?? Infinity));
      if (least > most) throw new RangeError("maximumFractionDigits value is out of range: it is below minimumFractionDigits");
      counts.minimumFractionDigits = least;
      counts.maximumFractionDigits = most ?? Math.max(hasIncrement ? leastPlaces : mostPlaces, least);
    }
    if (usesBoth || hasSignificant) {
      counts.minimumSignificantDigits = integer(options, "minimumSignificantDigits", 1, 21, 1);
      counts.maximumSignificantDigits = integer(options, "maximumSignificantDigits", counts.minimumSignificantDigits, 21, 21);
    }
  }
  if (hasIncrement && counts.maximumSignificantDigits) throw new TypeError("roundingIncrement cannot be used with significant digits");
  if (hasIncrement && counts.minimumFractionDigits !== counts.maximumFractionDigits) {
    throw new RangeError("roundingIncrement needs minimumFractionDigits and maximumFractionDigits to be equal");
  }
  return { counts, rounding };
}

// Returns a function that rounds a decimal, and gives the result with its `whole` and `fraction` digits as they are shown.
function makeRounder({ counts, rounding }) {
  const { minimumIntegerDigits, minimumFractionDigits, maximumFractionDigits, minimumSignificantDigits, maximumSignificantDigits } = counts;
  const { roundingIncrement, roundingPriority } = rounding;
  const roundsAway = ROUNDS_AWAY[rounding.roundingMode];
  const stripsZeros = rounding.trailingZeroDisplay === "stripIfInteger";

  function usesSignificant(decimal, negative) {
    if (roundingPriority === "auto") return maximumSignificantDigits !== undefined;
    const { point } = roundToPlaces(decimal, maximumSignificantDigits - decimal.point, roundsAway, negative);
    return maximumSignificantDigits - point >= maximumFractionDigits === (roundingPriority === "morePrecision");
  }

  return (decimal, negative) => {
    const significant = usesSignificant(decimal, negative);
    const places = significant ? maximumSignificantDigits - decimal.point : maximumFractionDigits;
    const { digits, point } = roundingIncrement === 1
      ? roundToPlaces(decimal, places, roundsAway, negative)
      : roundToIncrement(decimal, places, roundingIncrement, roundsAway, negative);
    const whole = (point > 0 ? digits.slice(0, point).padEnd(point, "0") : "").padStart(minimumIntegerDigits, "0");
    let fraction = point >= 0 ? digits.slice(point) : "0".repeat(-point) + digits;
    if (fraction || !stripsZeros) fraction = fraction.padEnd(significant ? minimumSignificantDigits - point : minimumFractionDigits, "0");
    return { digits, point, whole, fraction };
  };
}

module.exports = { parseDecimal, shifted, readDigitOptions, makeRounder };
