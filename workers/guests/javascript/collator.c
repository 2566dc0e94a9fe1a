// String.prototype.localeCompare, and the comparison behind Intl.Collator. Each option is a change to the sort keys.
#include "collation.h"

// library/intl/collator.js has the same values.
enum {
  IGNORE_ACCENTS = 1, IGNORE_FORMS = 2, CASE_ONLY = 4, UPPER_FIRST = 8, LOWER_FIRST = 16,
  NUMERIC = 32, IGNORE_PUNCTUATION = 64, CYRILLIC_FIRST = 128,
};
enum { MAX_NUMBER_DIGITS = 254 }; // As in ICU, a longer run of digits counts as several numbers.
enum { AFTER_ALL_FORMS = 32, AFTER_ALL_RANKS = 1024 };

// The value of a digit, or -1 for anything else. Raised and circled digits are no part of a number.
static int digit_value(const Weights *weights, uint32_t zero) {
  Form form = weights->at[FORM] - 1;
  uint32_t value = (weights->at[BASE] - zero) >> RANK_SHIFT;
  return value < 10 && (form == PLAIN || form == WIDE || form == STYLED) ? (int)value : -1;
}

// Makes runs of digits sort by their value: leading zeros are dropped, and the first digit also carries the length.
static void weigh_numbers(SortKey *key) {
  uint32_t zero = listed_weight('0');
  for (Weights *next = key->weights, *end = next + key->count; next < end;) {
    while (next + 1 < end && digit_value(next, zero) == 0 && digit_value(next + 1, zero) >= 0) *next++ = (Weights){};
    Weights *first = next;
    while (next < end && next - first < MAX_NUMBER_DIGITS && digit_value(next, zero) >= 0) next++->at[FORM] = PLAIN + 1;
    if (next == first) next++;
    else first->at[BASE] = zero - 10 * (MAX_NUMBER_DIGITS + 1 - (next - first)) + digit_value(first, zero);
  }
}

// Drops white space and punctuation, with any accents on them.
static void drop_punctuation(SortKey *key) {
  uint32_t first_symbol = listed_weight('`');
  bool dropping = false;
  for (size_t i = 0; i < key->count; i++) {
    if (key->weights[i].at[BASE]) dropping = key->weights[i].at[BASE] < first_symbol;
    if (dropping) key->weights[i] = (Weights){};
  }
}

static void put_cyrillic_first(SortKey *key) {
  uint32_t first_letter = listed_weight('a'), first = listed_weight(u'а'), last = listed_weight(u'ӏ');
  for (size_t i = 0; i < key->count; i++) {
    uint32_t *base = &key->weights[i].at[BASE];
    if (*base >= first_letter && (*base < first || *base > last)) *base += (uint32_t)AFTER_ALL_RANKS << RANK_SHIFT;
  }
}

static bool is_capital(const Weights *weights) {
  // Katakana has a capital's form, so that it follows hiragana, but that is no difference of case.
  uint32_t unlisted = weights->at[BASE] % (1 << RANK_SHIFT);
  Form form = weights->at[FORM] - 1;
  return form >= CAPITAL && form < SUPERSCRIPT && !(unlisted >= u'ぁ' && unlisted <= u'ゖ');
}

static SortKey key_with_options(JSRuntime *runtime, Text text, int options) {
  SortKey key = sort_key(runtime, text);
  if (!options) return key;
  if (options & NUMERIC) weigh_numbers(&key);
  if (options & IGNORE_PUNCTUATION) drop_punctuation(&key);
  if (options & CYRILLIC_FIRST) put_cyrillic_first(&key);
  for (size_t i = 0; i < key.count; i++) {
    uint32_t *at = key.weights[i].at;
    bool capital = is_capital(&key.weights[i]);
    if (options & IGNORE_ACCENTS) at[ACCENT] = 0;
    if (options & IGNORE_FORMS) at[FORM] = 0;
    if (options & CASE_ONLY) at[FORM] = at[BASE] ? 1 + capital : 0;
    if (at[FORM] && options & (capital ? LOWER_FIRST : UPPER_FIRST)) at[FORM] += AFTER_ALL_FORMS;
  }
  return key;
}

// The result is UNDECIDED if there is no memory for the sort keys.
static int compare_texts(JSRuntime *runtime, Text left, Text right, int options) {
  int order = options ? UNDECIDED : compare_quickly(runtime, left, right);
  if (order != UNDECIDED) return order;
  SortKey left_key = key_with_options(runtime, left, options), right_key = key_with_options(runtime, right, options);
  if (!left_key.failed && !right_key.failed) order = compare_keys(&left_key, &right_key);
  js_free_rt(runtime, left_key.weights);
  js_free_rt(runtime, right_key.weights);
  return order;
}

// Converts a value to a string as the language does. `next` is NULL if that threw.
static Text text_of(JSContext *context, JSValueConst value) {
  JSValue string = JS_ToString(context, value);
  size_t length = 0;
  const uint8_t *bytes = JS_IsException(string) ? NULL : (const uint8_t *)JS_ToCStringLen(context, &length, string);
  JS_FreeValue(context, string);
  return (Text){bytes, bytes ? bytes + length : NULL};
}

static JSValue compare_values(JSContext *context, JSValueConst first, JSValueConst second, int options) {
  Text left = text_of(context, first);
  if (!left.next) return JS_EXCEPTION;
  Text right = text_of(context, second);
  JSValue result = JS_EXCEPTION;
  if (right.next) {
    int order = compare_texts(JS_GetRuntime(context), left, right, options);
    result = order == UNDECIDED ? JS_ThrowOutOfMemory(context) : JS_NewInt32(context, order);
  }
  JS_FreeCString(context, (const char *)left.next);
  JS_FreeCString(context, (const char *)right.next);
  return result;
}

// collate(options, left, right)
NATIVE(collate) {
  int32_t options;
  return JS_ToInt32(context, &options, argv[0]) ? JS_EXCEPTION : compare_values(context, argv[1], argv[2], options);
}

static JSValue compare_in_locale;

// Sets the function that localeCompare calls, with the same `this` and arguments, if it is given a locale or options.
NATIVE(setCompareInLocale) {
  compare_in_locale = JS_DupValue(context, argv[0]);
  return JS_UNDEFINED;
}

// String.prototype.localeCompare itself, since a wrapper in JavaScript would cost more than a plain comparison.
NATIVE(localeCompare) {
  if (JS_IsUndefined(self) || JS_IsNull(self)) {
    return JS_ThrowTypeError(context, "localeCompare was called on null or undefined");
  }
  if ((argc > 1 && !JS_IsUndefined(argv[1])) || (argc > 2 && !JS_IsUndefined(argv[2]))) {
    return JS_Call(context, compare_in_locale, self, argc, argv);
  }
  return compare_values(context, self, argv[0], 0);
}
