// Orders strings in the manner of the Unicode Collation Algorithm.
//
// Each character has a weight at each of three levels: its base letter, its accent, and its case or form. Two strings
// are compared by all their weights at one level before any at the next, and a weight of zero is passed over.
#include <stdlib.h>

#include "collation.h"
#include "collation_order.h"
#include "libunicode.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { NO_ACCENT = 1, FIRST_LISTED_ACCENT, FIRST_UNLISTED_ACCENT = 0x100, FIRST_EXTRA_ACCENT = 0x200000 };

typedef struct {
  uint16_t character, rank;
} Ranked;

typedef enum { CONTROL, FORMAT, MARK, DIGIT, PUNCTUATION, SYMBOL, OTHER } Category;
static const char *const CATEGORY_NAMES[OTHER] = {"Cc", "Cf", "M", "Nd", "P", "S"};

// These four are set by collation_setup.
static CharRange category_ranges[OTHER];
// BASE_ORDER sorted by code point. Ranks start at 1.
static Ranked ranked[COUNT(BASE_ORDER) - 1];
static uint32_t cyrillic_i_weight;
static Weights ascii_weights[0x80]; // Those of a control character are zero.

static int compare_numbers(size_t left, size_t right) { return (left > right) - (left < right); }

static int compare_ranked(const void *left, const void *right) {
  return compare_numbers(((const Ranked *)left)->character, ((const Ranked *)right)->character);
}

uint32_t listed_weight(uint32_t character) {
  if (character > UINT16_MAX) return 0;
  Ranked wanted = {.character = character};
  const Ranked *found = bsearch(&wanted, ranked, COUNT(ranked), sizeof *ranked, compare_ranked);
  return found ? (uint32_t)found->rank << RANK_SHIFT : 0;
}

static void *reallocate(void *runtime, void *memory, size_t size) { return js_realloc_rt(runtime, memory, size); }

// Finds a character's general category, and its distance from the start of its run of that category.
static Category category_of(uint32_t character, uint32_t *offset) {
  for (Category category = 0; category < OTHER; category++) {
    const CharRange *range = &category_ranges[category];
    // The points are the starts and ends of runs, so a character is inside one if an odd number are not above it.
    int low = 0, high = range->len;
    while (low < high) {
      int middle = (low + high) / 2;
      if (range->points[middle] <= character) low = middle + 1;
      else high = middle;
    }
    if (low % 2) {
      *offset = character - range->points[low - 1];
      return category;
    }
  }
  return OTHER;
}

static void append(SortKey *key, uint32_t base, uint32_t accent, Form form) {
  if (key->failed) return;
  if (key->count == key->capacity) {
    size_t capacity = key->capacity ? 2 * key->capacity : 32;
    bool fits = capacity <= SIZE_MAX / sizeof(Weights);
    Weights *grown = fits ? js_realloc_rt(key->runtime, key->weights, capacity * sizeof(Weights)) : NULL;
    if (!grown) {
      key->failed = true;
      return;
    }
    key->weights = grown;
    key->capacity = capacity;
  }
  if (base) key->last_base = key->count;
  key->weights[key->count++] = (Weights){{base, accent, form + 1}};
}

// The weight of a combining mark as an accent, or 0 if it is not an accent.
static uint32_t accent_weight(uint32_t mark) {
  uint32_t weight = FIRST_LISTED_ACCENT;
  for (const uint_least16_t *listed = ACCENT_ORDER; *listed; listed++) {
    if (*listed == mark) return weight;
    weight += *listed == ' ';
  }
  for (size_t i = 0; i < COUNT(ACCENT_BLOCKS); i++) {
    if (mark >= ACCENT_BLOCKS[i].first && mark <= ACCENT_BLOCKS[i].last) return FIRST_UNLISTED_ACCENT + mark;
  }
  return 0;
}

// Whether this is the grapheme joiner or a variation selector, which are marks that show nothing.
static bool is_invisible_mark(uint32_t mark) {
  return mark == 0x34f || (mark >= 0xfe00 && mark <= 0xfe0f) || (mark >= 0xe0100 && mark <= 0xe01ef);
}

static Form with_case(Form form, bool capital) { return capital && form < CAPITAL ? form + CAPITAL : form; }

// Appends a character that is in no table and has no decomposition, by its category and its code point.
static void append_unlisted(SortKey *key, uint32_t character, Form form) {
  uint32_t offset = 0;
  uint32_t follows = LAST_LETTER;
  switch (category_of(character, &offset)) {
  case CONTROL:
  case FORMAT:
    return;
  case MARK:
    if (is_invisible_mark(character)) return;
    uint32_t accent = accent_weight(character);
    if (!accent) break;
    append(key, 0, accent, form);
    return;
  case DIGIT:
    // Every script's digits are in a run from zero to nine.
    append(key, listed_weight('0' + offset % 10), NO_ACCENT, form);
    return;
  case PUNCTUATION:
    follows = LAST_PUNCTUATION;
    break;
  case SYMBOL:
    follows = LAST_SYMBOL;
    break;
  case OTHER:
    // Katakana is to hiragana as a capital is to a small letter.
    if (character >= u'ァ' && character <= u'ヶ') {
      character -= u'ァ' - u'ぁ';
      form = with_case(form, true);
    }
  }
  append(key, listed_weight(follows) + character, NO_ACCENT, form);
}

static Form compatibility_form(uint32_t character) {
  for (size_t i = 0; i < COUNT(FORM_RANGES); i++) {
    if (character >= FORM_RANGES[i].first && character <= FORM_RANGES[i].last) return FORM_RANGES[i].form;
  }
  return COMPATIBLE;
}

static const Expansion *expansion_of(uint32_t character) {
  for (size_t i = 0; i < COUNT(EXPANSIONS); i++) {
    if (EXPANSIONS[i].character == character) return &EXPANSIONS[i];
  }
  return NULL;
}

// Appends a character that has no canonical decomposition. `form` is that of the character of which it is a part.
static void append_character(SortKey *key, uint32_t character, Form form) {
  uint32_t lowered[LRE_CC_RES_LEN_MAX];
  lre_case_conv(lowered, character, 1);
  uint32_t small = lowered[0];
  bool capital = small != character;

  // U+03F4 is a variant of the capital theta, though its small letter is the plain one.
  uint32_t weight = character == u'ϴ' ? 0 : listed_weight(small);
  if (weight) {
    append(key, weight, NO_ACCENT, with_case(form, capital));
    return;
  }

  const Expansion *expansion = expansion_of(small);
  if (expansion) {
    if (form == PLAIN) form = expansion->form;
    for (const uint_least16_t *part = expansion->spelling; *part; part++) {
      if (*part >= '1' && *part <= '9') append(key, 0, FIRST_EXTRA_ACCENT + *part, form);
      else if (listed_weight(*part)) append(key, listed_weight(*part), NO_ACCENT, with_case(form, capital));
      else append(key, 0, accent_weight(*part), form);
    }
    return;
  }

  uint32_t *parts;
  int count = unicode_normalize(&parts, &character, 1, UNICODE_NFKD, key->runtime, reallocate);
  if (count < 0) key->failed = true;
  else if (count == 1 && parts[0] == character) append_unlisted(key, small, with_case(form, capital));
  else for (int i = 0; i < count; i++) append_character(key, parts[i], compatibility_form(character));
  js_free_rt(key->runtime, parts);
}

// Appends characters in any normal form.
static void append_characters(SortKey *key, const uint32_t *characters, int count) {
  uint32_t *parts;
  count = unicode_normalize(&parts, characters, count, UNICODE_NFD, key->runtime, reallocate);
  if (count < 0) key->failed = true;
  for (int i = 0; i < count && !key->failed; i++) {
    if (parts[i] == u'·' && i > 0 && (parts[i - 1] == 'l' || parts[i - 1] == 'L')) {
      // Catalan's middle dot is an accent of the l before it.
      append(key, 0, FIRST_EXTRA_ACCENT + '1', PLAIN);
    } else if (parts[i] == 0x306 && key->count && key->weights[key->last_base].at[BASE] == cyrillic_i_weight) {
      // With a breve, this is a letter of its own.
      key->weights[key->last_base].at[BASE] = listed_weight(u'й');
    } else {
      append_character(key, parts[i], PLAIN);
    }
  }
  js_free_rt(key->runtime, parts);
}

static uint32_t take_character(Text *text) {
  uint32_t character = *text->next++;
  if (character < 0x80) return character;
  int more = character < 0xe0 ? 1 : character < 0xf0 ? 2 : 3;
  character &= 0x3f >> more;
  while (more--) character = character << 6 | (*text->next++ & 0x3f);
  return character;
}

static bool is_ascii(Text text) {
  while (text.next < text.end && *text.next < 0x80) text.next++;
  return text.next == text.end;
}

SortKey sort_key(JSRuntime *runtime, Text text) {
  SortKey key = {.runtime = runtime};
  if (is_ascii(text)) {
    for (; text.next < text.end; text.next++) {
      const uint32_t *at = ascii_weights[*text.next].at;
      if (at[BASE]) append(&key, at[BASE], at[ACCENT], at[FORM] - 1);
    }
    return key;
  }
  uint32_t *characters = js_calloc_rt(runtime, text.end - text.next + 1, sizeof *characters);
  if (!characters) return (SortKey){.failed = true};
  int count = 0;
  while (text.next < text.end) characters[count++] = take_character(&text);
  append_characters(&key, characters, count);
  js_free_rt(runtime, characters);
  return key;
}

// The next weight at a level that is not zero, or zero at the end of the key.
static uint32_t take_weight(const SortKey *key, size_t *position, int level) {
  uint32_t weight = 0;
  while (!weight && *position < key->count) weight = key->weights[(*position)++].at[level];
  return weight;
}

int compare_keys(const SortKey *left, const SortKey *right) {
  for (int level = 0; level < LEVELS; level++) {
    size_t left_position = 0, right_position = 0;
    uint32_t weight;
    do {
      weight = take_weight(left, &left_position, level);
      int order = compare_numbers(weight, take_weight(right, &right_position, level));
      if (order) return order;
    } while (weight);
  }
  return 0;
}

// The base weights of one character. Nearly every comparison is decided by those of the first few characters.
typedef struct {
  uint32_t character;
  enum { UNFILLED, CONTEXT_FREE, NEEDS_SORT_KEY } state;
  uint32_t weights[4]; // A zero ends them.
} CachedBases;

enum { CACHE_SIZE = 4096 };
static CachedBases *cache; // It is allocated when a job first needs it, so that it is no part of the image.

static CachedBases find_bases(JSRuntime *runtime, uint32_t character) {
  SortKey key = {.runtime = runtime};
  append_characters(&key, &character, 1);
  CachedBases bases = {character, key.failed ? NEEDS_SORT_KEY : CONTEXT_FREE, {0}};
  size_t position = 0, count = 0;
  for (uint32_t weight, offset; bases.state == CONTEXT_FREE && (weight = take_weight(&key, &position, BASE));) {
    // A middle dot depends on the letter before it, and normalisation may swap a mark with its neighbour.
    bool needs_context = weight == listed_weight(u'·') || category_of(weight % (1 << RANK_SHIFT), &offset) == MARK;
    if (needs_context || count == COUNT(bases.weights) - 1) bases.state = NEEDS_SORT_KEY;
    else bases.weights[count++] = weight;
  }
  js_free_rt(runtime, key.weights);
  return bases;
}

static inline const CachedBases *cached_bases(JSRuntime *runtime, uint32_t character) {
  CachedBases *entry = &cache[character % CACHE_SIZE];
  if (entry->character != character || entry->state == UNFILLED) *entry = find_bases(runtime, character);
  return entry;
}

// Reads a string's base weights one at a time.
typedef struct {
  Text text;
  CachedBases current; // This is a copy, since the other string's character may take its place in the cache.
  size_t taken;
} BaseReader;

static const uint32_t UNKNOWN_BASE = UINT32_MAX;

// The next base weight, or zero at the end of the string, or UNKNOWN_BASE if only a sort key can tell.
static inline uint32_t take_base(JSRuntime *runtime, BaseReader *reader) {
  while (!reader->current.weights[reader->taken]) {
    if (reader->text.next == reader->text.end) return 0;
    reader->current = *cached_bases(runtime, take_character(&reader->text));
    reader->taken = 0;
    if (reader->current.state == NEEDS_SORT_KEY) return UNKNOWN_BASE;
  }
  uint32_t weight = reader->current.weights[reader->taken++];
  if (weight == cyrillic_i_weight && reader->text.next < reader->text.end) {
    // If marks follow, one of them may be a breve.
    Text ahead = reader->text;
    if (!cached_bases(runtime, take_character(&ahead))->weights[0]) return UNKNOWN_BASE;
  }
  return weight;
}

// Compares two strings that are the same but for the case of ASCII letters. For any others, the result is UNDECIDED.
static int compare_ascii_case(Text left, Text right) {
  if (left.end - left.next != right.end - right.next) return UNDECIDED;
  int order = 0;
  for (; left.next < left.end; left.next++, right.next++) {
    if (*left.next == *right.next) continue;
    uint8_t small = *left.next | 0x20;
    if (small < 'a' || small > 'z' || small != (*right.next | 0x20)) return UNDECIDED;
    if (!order) order = *left.next == small ? -1 : 1;
  }
  return order;
}

int compare_quickly(JSRuntime *runtime, Text left, Text right) {
  if (!cache && !(cache = js_calloc_rt(runtime, CACHE_SIZE, sizeof *cache))) return UNDECIDED;
  // ASCII with which both start cannot decide the order, and nothing after it can change its weights.
  while (left.next < left.end && right.next < right.end && *left.next == *right.next && *left.next < 0x80) {
    left.next++;
    right.next++;
  }
  BaseReader left_reader = {.text = left}, right_reader = {.text = right};
  for (;;) {
    uint32_t left_weight = take_base(runtime, &left_reader), right_weight = take_base(runtime, &right_reader);
    if (left_weight == UNKNOWN_BASE || right_weight == UNKNOWN_BASE) break;
    if (left_weight != right_weight) return compare_numbers(left_weight, right_weight);
    if (!left_weight) break;
  }
  return compare_ascii_case(left, right);
}

void collation_setup(JSRuntime *runtime) {
  for (size_t i = 0; i < COUNT(ranked); i++) ranked[i] = (Ranked){BASE_ORDER[i], i + 1};
  qsort(ranked, COUNT(ranked), sizeof *ranked, compare_ranked);
  cyrillic_i_weight = listed_weight(u'и');

  for (Category category = 0; category < OTHER; category++) {
    cr_init(&category_ranges[category], runtime, reallocate);
    if (unicode_general_category(&category_ranges[category], CATEGORY_NAMES[category])) abort();
  }

  for (uint32_t character = 0; character < COUNT(ascii_weights); character++) {
    SortKey key = {.runtime = runtime};
    append_character(&key, character, PLAIN);
    if (key.count) ascii_weights[character] = key.weights[0];
    js_free_rt(runtime, key.weights);
  }
}
