// What collation.c, which weighs characters, offers to collator.c, which applies a script's options.
#ifndef SANDPOOL_COLLATION_H
#define SANDPOOL_COLLATION_H

#include "glue.h"

enum { BASE, ACCENT, FORM, LEVELS };
// A listed character's weight is its rank shifted by this, which leaves room for every code point between two ranks.
enum { RANK_SHIFT = 21 };
enum { UNDECIDED = 2 }; // The result of a comparison is otherwise -1, 0 or 1.

// The forms that a character can take, from first to last. A form's weight, at the third level, is one more than this.
typedef enum {
  PLAIN, WIDE, COMPATIBLE, STYLED, CIRCLED,
  CAPITAL, // This is added to each of the forms above.
  SUPERSCRIPT = 2 * CAPITAL, SUBSCRIPT, FINAL, NO_BREAK, FRACTION,
} Form;

typedef struct {
  uint32_t at[LEVELS];
} Weights;

// The weights of a whole string. After an allocation has failed, `failed` is set and the rest is incomplete.
typedef struct {
  JSRuntime *runtime;
  Weights *weights;
  size_t count, capacity;
  size_t last_base; // The index of the last weights that are not those of an accent.
  bool failed;
} SortKey;

// A string as the engine gives it: UTF-8 in which a lone surrogate has three bytes.
typedef struct {
  const uint8_t *next, *end;
} Text;

// The weight of a character in BASE_ORDER, or 0 if it is not there.
uint32_t listed_weight(uint32_t character);

// The caller frees the key's weights.
SortKey sort_key(JSRuntime *runtime, Text text);
int compare_keys(const SortKey *left, const SortKey *right);

// Compares two strings without their sort keys. The result is UNDECIDED where that cannot be done.
int compare_quickly(JSRuntime *runtime, Text left, Text right);

#endif
