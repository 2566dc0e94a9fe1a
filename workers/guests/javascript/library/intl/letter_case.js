// toLocaleLowerCase and toLocaleUpperCase. Of the supported languages, only Turkish has rules of its own: i and ı are
// different letters there, whose capitals are İ and I.

const { chooseLocale } = require("./locale.js");
const { cached } = require("./options.js");

const localeFor = cached((locales) => chooseLocale(locales, {}));
const isTurkish = (locales) => localeFor(locales).language === "tr";

function textOf(value) {
  if (value === undefined || value === null) throw new TypeError("a method of strings was called on null or undefined");
  return `${value}`;
}

function toLocaleLowerCase(value, locales) {
  const text = textOf(value);
  return (isTurkish(locales) ? text.replace(/İ|I\u0307/g, "i").replaceAll("I", "ı") : text).toLowerCase();
}

function toLocaleUpperCase(value, locales) {
  const text = textOf(value);
  return (isTurkish(locales) ? text.replaceAll("i", "İ") : text).toUpperCase();
}

module.exports = { toLocaleLowerCase, toLocaleUpperCase };
