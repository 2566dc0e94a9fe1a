// Finds a time zone's offset and its name at a given time. engine_build/library/intl_zones.py makes the data.
// Times and offsets are in seconds.

const { readData, localeData } = require("./locale.js");

const DAY = 86400;
const twoDigits = (number) => `${number}`.padStart(2, "0");

// Returns the zone with this name or offset. Its `id` is the name that resolvedOptions gives.
function findZone(given) {
  const [, sign, hours, minutes = "00"] = /^([-+])([01]\d|2[0-3])(?::?([0-5]\d))?$/.exec(given) ?? [];
  if (sign) {
    const offset = (sign === "-" ? -60 : 60) * (60 * hours + +minutes);
    const id = `${offset < 0 ? "-" : "+"}${hours}:${minutes}`;
    return { id, times: [], offsets: [offset], daylight: "0", yearly: [], metazones: offset ? [] : [["GMT", -Infinity, null]] };
  }
  let zone = /^[\w/+-]{1,64}$/.test(given) && readData(`zones/${given.toLowerCase()}`);
  if (typeof zone === "string") zone = readData(`zones/${zone.toLowerCase()}`);
  if (!zone) throw new RangeError(`Invalid time zone specified: ${given}; use a name such as "America/New_York", or an offset such as "+05:30"`);
  if (zone.name === "Etc/UTC" || zone.name === "Etc/GMT") return { ...readData("zones/etc/utc"), id: "UTC" };
  return { ...zone, id: zone.name };
}

// The time at which a yearly change happens in a year. The fifth week of a month stands for its last.
function timeOfChange([month, week, weekday, seconds], year) {
  const firstDay = (week === 5 ? Date.UTC(year, month, -6) : Date.UTC(year, month - 1, 7 * week - 6)) / 1000 / DAY;
  const daysToWait = (((weekday - firstDay - 4) % 7) + 7) % 7; // Day zero was a Thursday.
  return (firstDay + daysToWait) * DAY + seconds;
}

// Returns the zone's `offset` at a time, and whether that is `daylight` time, as 0 or 1.
function periodAt({ times, offsets, daylight, yearly }, time) {
  if (yearly.length && time >= times.at(-1)) {
    const year = new Date(time * 1000).getUTCFullYear();
    const start = timeOfChange(yearly[0], year);
    const end = timeOfChange(yearly[1], year);
    const inDaylight = start < end ? time >= start && time < end : time >= start || time < end;
    return { offset: yearly[inDaylight ? 0 : 1][4], daylight: +inDaylight };
  }
  let low = 0;
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return { offset: offsets[low], daylight: +daylight[low] };
}

// Writes an offset, as in "GMT-5" or, if `long`, "GMT-05:00".
function offsetName(locale, offset, long) {
  const { gmt, hours: patterns } = localeData(locale, "zone_names");
  const [, sign, separator, end] = /^(.*?)H+(.*)mm(.*)$/.exec(patterns.split(";")[offset < 0 ? 1 : 0]);
  const size = Math.abs(offset);
  const [hours, minutes, seconds] = [Math.floor(size / 3600), Math.floor(size / 60) % 60, size % 60];
  let text = sign + (long ? twoDigits(hours) : hours);
  if (long || minutes || seconds) text += separator + twoDigits(minutes) + (seconds ? separator + twoDigits(seconds) : "") + end;
  return gmt.replace("{0}", text);
}

// The zone's name, as in "EST" or "Eastern Standard Time", or undefined if the locale has none for it at this time.
function specificName(locale, zone, time, daylight, long) {
  const names = localeData(locale, "zone_names");
  const index = (long ? 2 : 0) + daylight;
  const metazone = zone.metazones.find(([, start, end]) => time >= start && time < (end ?? Infinity));
  return names[zone.name]?.[index] || names[metazone?.[0]]?.[index] || undefined;
}

module.exports = { findZone, periodAt, offsetName, specificName };
