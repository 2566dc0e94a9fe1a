// Writes each field of a date pattern.
//
// A writer is given a moment: `local`, a Date whose UTC fields are the zone's own, the true `time` in seconds, and the
// zone's `offset` and `daylight` from time_zone.js.

const { offsetName, specificName } = require("./time_zone.js");

// The type of each letter's part in formatToParts.
const PART_TYPES = {
  G: "era", y: "year", M: "month", L: "month", E: "weekday", c: "weekday", d: "day", a: "dayPeriod", B: "dayPeriod",
  h: "hour", H: "hour", K: "hour", k: "hour", m: "minute", s: "second", S: "fractionalSecond",
  z: "timeZoneName", O: "timeZoneName",
};

const NUMBERS = {
  y: (date) => (date.getUTCFullYear() > 0 ? date.getUTCFullYear() : 1 - date.getUTCFullYear()),
  M: (date) => date.getUTCMonth() + 1,
  L: (date) => date.getUTCMonth() + 1,
  d: (date) => date.getUTCDate(),
  h: (date) => date.getUTCHours() % 12 || 12,
  H: (date) => date.getUTCHours(),
  K: (date) => date.getUTCHours() % 12,
  k: (date) => date.getUTCHours() || 24,
  m: (date) => date.getUTCMinutes(),
  s: (date) => date.getUTCSeconds(),
};

// The name of the time of day, such as "in the morning". It is noon only if the minutes and seconds shown are zero.
function dayPeriodWriter(periods, names, letters) {
  return ({ local }) => {
    const hour = local.getUTCHours();
    const isExact = !(letters.includes("m") && local.getUTCMinutes()) && !(letters.includes("s") && local.getUTCSeconds());
    if (hour === 12 && isExact && periods.noon && names.noon) return names.noon;
    const holds = ([start, end]) => (start <= end ? hour >= start && hour < end : hour >= start || hour < end);
    return names[Object.keys(periods).find((name) => holds(periods[name]))] ?? names[hour < 12 ? "am" : "pm"];
  };
}

function zoneWriter(locale, zone, isSpecific, long) {
  const offsetNames = new Map();
  return ({ time, offset, daylight }) =>
    (isSpecific && specificName(locale, zone, time, daylight, long)) ||
    (offsetNames.get(offset) ?? offsetNames.set(offset, offsetName(locale, offset, long)).get(offset));
}

// Returns the writer for a token such as "MMM". `letters` are those of all the fields in its pattern.
function fieldWriter(token, { locale, dates, zone, letters }) {
  const [letter, { length }] = [token[0], token];
  const names = dates[letter === "a" ? "B" : letter]?.[Math.max(length - 3, 0)];
  if (letter === "G") return ({ local }) => names[local.getUTCFullYear() > 0 ? 1 : 0];
  if (letter === "E" || letter === "c") return ({ local }) => names[local.getUTCDay()];
  if (letter === "a") return ({ local }) => (local.getUTCHours() < 12 ? names.am : names.pm);
  if (letter === "B") return dayPeriodWriter(dates.periods, names, letters);
  if (letter === "S") return ({ local }) => `${1000 + local.getUTCMilliseconds()}`.slice(1, 1 + length);
  if (letter === "z" || letter === "O") return zoneWriter(locale, zone, letter === "z", length === 4);
  if (names && length >= 3) return ({ local }) => names[local.getUTCMonth()];
  const read = NUMBERS[letter];
  return length === 2 ? ({ local }) => `${100 + (read(local) % 100)}`.slice(1) : ({ local }) => `${read(local)}`;
}

module.exports = { PART_TYPES, fieldWriter };
