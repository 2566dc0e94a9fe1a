// Finds a locale's pattern, such as "MMM d, y", for a skeleton, such as "yMMMd", which lists only the fields wanted.
// This is the matching that Unicode's TR35 describes. Where that leaves a choice, it makes the same one as ICU.

// The letters that each field can be written with. The first one names the field.
const FIELDS = ["G", "y", "ML", "Ec", "d", "aB", "HhKk", "m", "s", "S", "vzO"];
const fieldOf = (letter) => FIELDS.findIndex((letters) => letters.includes(letter));
const [YEAR, MONTH, WEEKDAY, PERIOD, HOUR, MINUTE, SECOND, FRACTION] = [..."yMEaHmsS"].map(fieldOf);
const ALL_FIELDS = (1 << FIELDS.length) - 1;
const DATE_FIELDS = (1 << PERIOD) - 1;

// Splits a pattern into quoted text, runs of one letter, and other text.
const tokensOf = (pattern) => pattern.match(/(?:'[^']*')+|([A-Za-z])\1*|[^A-Za-z']+/g) ?? [];
const isField = (token) => /^[A-Za-z]/.test(token);

// Places a field's form on a scale on which like forms are close. Numbers are above zero on it, and names below.
const LETTER_DISTANCE = { L: 16, c: 32, B: 48, K: 16, H: 160, k: 176, v: 32, O: 16 };
function formOf(token) {
  const [letter, { length }] = [token[0], token];
  const distance = LETTER_DISTANCE[letter] ?? 0;
  const isNumber = "ydHhKkmsS".includes(letter) || ("ML".includes(letter) && length < 3);
  return isNumber ? 256 + distance + length : -distance - ({ 4: 260, 5: 257, 6: 258 }[length] ?? 259);
}

// Returns the tokens of a skeleton or of a pattern, by field. A day period goes with 12 hours, and never with 24.
function parseSkeleton(text) {
  const fields = FIELDS.map(() => "");
  for (const token of tokensOf(text)) if (isField(token)) fields[fieldOf(token[0])] = token;
  if (fields[MINUTE] && fields[FRACTION]) fields[SECOND] ||= "s";
  if (fields[HOUR]) fields[PERIOD] = "hK".includes(fields[HOUR][0]) ? fields[PERIOD] || "a" : "";
  return fields;
}

const knownCandidates = new Map();

// The patterns to choose from, in the order in which ICU tries them, which decides between those that are equally good.
function candidatesOf(dates) {
  if (knownCandidates.has(dates)) return knownCandidates.get(dates);
  const bySkeleton = new Map();
  const add = (fields, pattern, isListed) => {
    bySkeleton.set(fields.join(""), { fields, forms: fields.map((token) => token && formOf(token)), pattern, isListed });
  };
  // Of the single fields and the four styles, only the first with each set of fields counts.
  const bases = new Set();
  for (const pattern of [...FIELDS.map((letters) => letters[0]), ...Object.values(dates.date), ...Object.values(dates.time)]) {
    const fields = parseSkeleton(pattern);
    const base = fields.map((token) => token && token[0] + Math.min(formOf(token), 0)).join();
    if (!bases.has(base)) add(fields, pattern, false);
    bases.add(base);
  }
  for (const [skeleton, pattern] of Object.entries(dates.skeletons)) add(parseSkeleton(skeleton), pattern, true);
  const candidates = [...bySkeleton].sort(([left], [right]) => left.charCodeAt(0) - right.charCodeAt(0)).map(([, candidate]) => candidate);
  knownCandidates.set(dates, candidates);
  return candidates;
}

// Finds the candidate that is closest to the wanted fields in `mask`. `missing` is the mask of those that it lacks.
function closest(dates, wanted, mask) {
  const forms = wanted.map((token, field) => token && mask & (1 << field) && formOf(token));
  let best = { distance: Infinity };
  for (const candidate of candidatesOf(dates)) {
    let distance = 0;
    let missing = 0;
    for (let field = 0; field < forms.length && distance <= best.distance; field++) {
      const form = candidate.forms[field];
      if (!forms[field]) distance += form ? 0x10000 : 0;
      else if (form) distance += Math.abs(form - forms[field]);
      else {
        distance += 0x1000;
        missing |= 1 << field;
      }
    }
    if (distance < best.distance || (distance === best.distance && missing > best.missing)) best = { candidate, distance, missing };
  }
  return best;
}

// Gives the fields of a candidate's pattern the widths that are wanted, except where the locale has chosen otherwise.
function adjust({ pattern, fields, isListed }, wanted) {
  const adjusted = tokensOf(pattern).map((token) => {
    const field = isField(token) ? fieldOf(token[0]) : -1;
    const request = wanted[field];
    if (!request || field === MINUTE || field === SECOND) return token;
    let length = field === WEEKDAY ? Math.max(request.length, 3) : request.length;
    if (isListed && (fields[field].length === length || formOf(token) > 0 !== (fields[field] !== "" && formOf(fields[field]) > 0))) {
      length = token.length;
    }
    return ([YEAR, MONTH, WEEKDAY, HOUR].includes(field) ? token : request)[0].repeat(length);
  });
  return adjusted.join("");
}

const fill = (template, first, second) => template.replace(/\{([01])\}/g, (_place, index) => (index === "0" ? first : second));

// Makes a pattern for the wanted fields in `mask`, by appending those that the closest candidate lacks.
function assemble(dates, wanted, mask) {
  if (!wanted.some((token, field) => token && mask & (1 << field))) return "";
  const first = closest(dates, wanted, mask);
  let pattern = adjust(first.candidate, wanted);
  let { missing } = first;
  while (missing) {
    if (wanted[SECOND] && (missing & (3 << SECOND)) === 1 << FRACTION) {
      pattern = tokensOf(pattern).map((token) => (token[0] === "s" ? token + dates.decimal + wanted[FRACTION] : token)).join("");
      missing &= ~(1 << FRACTION);
      continue;
    }
    const next = closest(dates, wanted, missing);
    const template = dates.append[FIELDS[31 - Math.clz32(missing & ~next.missing)][0]];
    if (!template) throw new RangeError("this choice of date fields is not supported here; ask for the hour, minute and second too");
    pattern = fill(template, pattern, adjust(next.candidate, wanted));
    missing = next.missing;
  }
  return pattern;
}

function patternFor(dates, skeleton) {
  const wanted = parseSkeleton(skeleton);
  const { candidate, distance } = closest(dates, wanted, ALL_FIELDS);
  if (distance < 0x1000) return adjust(candidate, wanted);
  const date = assemble(dates, wanted, DATE_FIELDS);
  const time = assemble(dates, wanted, ALL_FIELDS & ~DATE_FIELDS);
  if (!date || !time) return date || time;
  const style = { 3: "medium", 4: wanted[WEEKDAY] ? "full" : "long" }[wanted[MONTH].length] ?? "short";
  return fill(dates.joined[style], time, date);
}

module.exports = { tokensOf, isField, fill, patternFor };
