"use strict";
// node:url. Its older half loads only if it is used.
const { coded, wrongType } = require("./internal/errors.js");
const { URL, URLSearchParams } = require("./internal/web-url.js");

function fileURLToPath(given) {
  const url = typeof given === "string" ? new URL(given) : given;
  if (typeof url?.href !== "string") throw wrongType("path", "of type string or an instance of URL", given);
  if (url.protocol !== "file:") throw coded(TypeError, "ERR_INVALID_URL_SCHEME", "The URL must be of scheme file");
  if (url.hostname) throw coded(TypeError, "ERR_INVALID_FILE_URL_HOST", 'File URL host must be "localhost" or empty on linux');
  if (/%2f/i.test(url.pathname)) throw coded(TypeError, "ERR_INVALID_FILE_URL_PATH", "File URL path must not include encoded / characters");
  return decodeURIComponent(url.pathname);
}

function pathToFileURL(path) {
  const resolved = require("./path.js").resolve(path);
  const whole = path.endsWith("/") && resolved !== "/" ? `${resolved}/` : resolved;
  return new URL(`file://${encodeURI(whole.toWellFormed()).replace(/[?#]/g, encodeURIComponent).replaceAll("~", "%7E")}`);
}

module.exports = { URL, URLSearchParams, fileURLToPath, pathToFileURL };
for (const name of ["parse", "format", "resolve", "domainToUnicode"]) {
  module.exports[name] = (...values) => require("./internal/legacy-url.js")[name](...values);
}
module.exports.domainToASCII = (domain) => URL.parse(`http://${domain}`)?.hostname ?? "";
