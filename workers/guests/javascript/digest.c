// MD5 (RFC 1321), and SHA-1 and SHA-2 (FIPS 180-4), for node:crypto. In JavaScript they would be far too slow.
#include <string.h>

#include "glue.h"

// library/node/internal/digests.js lists these in the same order.
typedef enum { MD5, SHA1, SHA224, SHA256, SHA384, SHA512 } algorithm;
static const uint8_t DIGEST_BYTES[] = {16, 20, 28, 32, 48, 64};

typedef struct {
  uint64_t length; // How many bytes it has been given.
  union {
    uint32_t narrow[8];
    uint64_t wide[8];
  };
  uint8_t block[128]; // The bytes after the last whole block.
  algorithm kind;
} digest;

// The first 64 bits of the fractions of the first primes' square roots, and of their cube roots.
static const uint64_t SQUARE_ROOTS[16] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
    0xcbbb9d5dc1059ed8, 0x629a292a367cd507, 0x9159015a3070dd17, 0x152fecd8f70e5939,
    0x67332667ffc00b31, 0x8eb44a8768581511, 0xdb0c2e0d64f98fa7, 0x47b5481dbefa4fa4,
};
static const uint64_t CUBE_ROOTS[80] = {
    0x428a2f98d728ae22, 0x7137449123ef65cd, 0xb5c0fbcfec4d3b2f, 0xe9b5dba58189dbbc, 0x3956c25bf348b538,
    0x59f111f1b605d019, 0x923f82a4af194f9b, 0xab1c5ed5da6d8118, 0xd807aa98a3030242, 0x12835b0145706fbe,
    0x243185be4ee4b28c, 0x550c7dc3d5ffb4e2, 0x72be5d74f27b896f, 0x80deb1fe3b1696b1, 0x9bdc06a725c71235,
    0xc19bf174cf692694, 0xe49b69c19ef14ad2, 0xefbe4786384f25e3, 0x0fc19dc68b8cd5b5, 0x240ca1cc77ac9c65,
    0x2de92c6f592b0275, 0x4a7484aa6ea6e483, 0x5cb0a9dcbd41fbd4, 0x76f988da831153b5, 0x983e5152ee66dfab,
    0xa831c66d2db43210, 0xb00327c898fb213f, 0xbf597fc7beef0ee4, 0xc6e00bf33da88fc2, 0xd5a79147930aa725,
    0x06ca6351e003826f, 0x142929670a0e6e70, 0x27b70a8546d22ffc, 0x2e1b21385c26c926, 0x4d2c6dfc5ac42aed,
    0x53380d139d95b3df, 0x650a73548baf63de, 0x766a0abb3c77b2a8, 0x81c2c92e47edaee6, 0x92722c851482353b,
    0xa2bfe8a14cf10364, 0xa81a664bbc423001, 0xc24b8b70d0f89791, 0xc76c51a30654be30, 0xd192e819d6ef5218,
    0xd69906245565a910, 0xf40e35855771202a, 0x106aa07032bbd1b8, 0x19a4c116b8d2d0c8, 0x1e376c085141ab53,
    0x2748774cdf8eeb99, 0x34b0bcb5e19b48a8, 0x391c0cb3c5c95a63, 0x4ed8aa4ae3418acb, 0x5b9cca4f7763e373,
    0x682e6ff3d6b2b8a3, 0x748f82ee5defb2fc, 0x78a5636f43172f60, 0x84c87814a1f0ab72, 0x8cc702081a6439ec,
    0x90befffa23631e28, 0xa4506cebde82bde9, 0xbef9a3f7b2c67915, 0xc67178f2e372532b, 0xca273eceea26619c,
    0xd186b8c721c0c207, 0xeada7dd6cde0eb1e, 0xf57d4f7fee6ed178, 0x06f067aa72176fba, 0x0a637dc5a2c898a6,
    0x113f9804bef90dae, 0x1b710b35131c471b, 0x28db77f523047d84, 0x32caab7b40c72493, 0x3c9ebe0a15c9bebc,
    0x431d67c49c100d4c, 0x4cc5d4becb3e42b6, 0x597f299cfc657e2a, 0x5fcb6fab3ad6faec, 0x6c44198c4a475817,
};
// The first 32 bits of |sin(1)|, |sin(2)| and so on.
static const uint32_t SINES[64] = {
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
};

static void md5_block(uint32_t *state, const uint8_t *block) {
  static const uint8_t SHIFTS[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
  uint32_t words[16], a = state[0], b = state[1], c = state[2], d = state[3];
  memcpy(words, block, sizeof words);
  for (int i = 0; i < 64; i++) {
    uint32_t mixed = i < 16   ? ((b & c) | (~b & d)) + words[i]
                     : i < 32 ? ((d & b) | (~d & c)) + words[(5 * i + 1) % 16]
                     : i < 48 ? (b ^ c ^ d) + words[(3 * i + 5) % 16]
                              : (c ^ (b | ~d)) + words[7 * i % 16];
    uint32_t next = b + __builtin_rotateleft32(a + mixed + SINES[i], SHIFTS[i / 16][i % 4]);
    a = d, d = c, c = b, b = next;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d;
}

static void sha1_block(uint32_t *state, const uint8_t *block) {
  uint32_t w[80], a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
  memcpy(w, block, 64);
  for (int i = 0; i < 80; i++) {
    w[i] = i < 16 ? __builtin_bswap32(w[i]) : __builtin_rotateleft32(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
    uint32_t mixed = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                     : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                     : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                              : (b ^ c ^ d) + 0xca62c1d6;
    uint32_t next = __builtin_rotateleft32(a, 5) + mixed + e + w[i];
    e = d, d = c, c = __builtin_rotateleft32(b, 30), b = a, a = next;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

// SHA-256 and SHA-512 differ only in the width of a word, the number of rounds, and how far they turn each word.
#define TURN(x, bits) ((x) >> (bits) | (x) << (8 * sizeof(x) - (bits)))
#define SCHEDULE(x, p, q, r) (TURN(x, p) ^ TURN(x, q) ^ (x) >> (r))
#define SPREAD(x, p, q, r) (TURN(x, p) ^ TURN(x, q) ^ TURN(x, r))
#define APPLY(macro, ...) macro(__VA_ARGS__)
#define LIST(...) __VA_ARGS__
#define SHA2_BLOCK(name, bits, rounds, early, late, of_a, of_e) \
  static void name(uint##bits##_t *state, const uint8_t *block) { \
    uint##bits##_t w[rounds], a = state[0], b = state[1], c = state[2], d = state[3]; \
    uint##bits##_t e = state[4], f = state[5], g = state[6], h = state[7]; \
    memcpy(w, block, 16 * sizeof *w); \
    for (int i = 0; i < rounds; i++) { \
      if (i < 16) w[i] = __builtin_bswap##bits(w[i]); \
      else w[i] = w[i - 16] + APPLY(SCHEDULE, w[i - 15], LIST early) + w[i - 7] + APPLY(SCHEDULE, w[i - 2], LIST late); \
      uint##bits##_t first = h + APPLY(SPREAD, e, LIST of_e) + ((e & f) ^ (~e & g)) + w[i]; \
      first += CUBE_ROOTS[i] >> (64 - bits); \
      uint##bits##_t second = APPLY(SPREAD, a, LIST of_a) + ((a & b) ^ (a & c) ^ (b & c)); \
      h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second; \
    } \
    state[0] += a, state[1] += b, state[2] += c, state[3] += d; \
    state[4] += e, state[5] += f, state[6] += g, state[7] += h; \
  }
SHA2_BLOCK(sha256_block, 32, 64, (7, 18, 3), (17, 19, 10), (2, 13, 22), (6, 11, 25))
SHA2_BLOCK(sha512_block, 64, 80, (1, 8, 7), (19, 61, 6), (28, 34, 39), (14, 18, 41))

static size_t block_bytes(const digest *state) { return state->kind >= SHA384 ? 128 : 64; }

static void update(digest *state, const uint8_t *bytes, size_t count) {
  size_t size = block_bytes(state);
  while (count) {
    size_t held = state->length % size, taken = count < size - held ? count : size - held;
    const uint8_t *block = taken == size ? bytes : state->block;
    if (taken < size) memcpy(state->block + held, bytes, taken);
    state->length += taken, bytes += taken, count -= taken;
    if (held + taken < size) return;
    if (state->kind == MD5) md5_block(state->narrow, block);
    else if (state->kind == SHA1) sha1_block(state->narrow, block);
    else if (state->kind <= SHA256) sha256_block(state->narrow, block);
    else sha512_block(state->wide, block);
  }
}

static digest *digest_of(JSContext *context, JSValueConst value) {
  size_t size;
  digest *state = (digest *)JS_GetUint8Array(context, &size, value);
  if (!state || (size == sizeof *state && state->kind <= SHA512)) return state;
  JS_ThrowTypeError(context, "these bytes are not the state of a digest");
  return NULL;
}

// digestStart(algorithm) returns a new digest's state as a Uint8Array, so a copy of that is a copy of the digest.
NATIVE(digestStart) {
  digest state = {.kind = JS_VALUE_GET_INT(argv[0]), .narrow = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
  for (int i = 0; i < 8; i++) {
    if (state.kind == SHA224) state.narrow[i] = (uint32_t)SQUARE_ROOTS[8 + i];
    if (state.kind == SHA256) state.narrow[i] = SQUARE_ROOTS[i] >> 32;
    if (state.kind >= SHA384) state.wide[i] = SQUARE_ROOTS[state.kind == SHA384 ? 8 + i : i];
  }
  return JS_NewUint8ArrayCopy(context, (uint8_t *)&state, sizeof state);
}

// digestUpdate(state, bytes)
NATIVE(digestUpdate) {
  size_t count;
  digest *state = digest_of(context, argv[0]);
  const uint8_t *bytes = state ? JS_GetUint8Array(context, &count, argv[1]) : NULL;
  if (!bytes) return JS_EXCEPTION;
  update(state, bytes, count);
  return JS_UNDEFINED;
}

// digestResult(state) returns the digest of the bytes so far, and leaves the state as it is.
NATIVE(digestResult) {
  static const uint8_t PADDING[144] = {0x80};
  const digest *given = digest_of(context, argv[0]);
  if (!given) return JS_EXCEPTION;
  digest state = *given;
  // The message ends with its length in bits, in an eighth of a block. Only the last 8 bytes of that can be needed.
  size_t size = block_bytes(&state);
  uint64_t bits = state.kind == MD5 ? state.length * 8 : __builtin_bswap64(state.length * 8);
  update(&state, PADDING, size - (state.length + size / 8) % size + size / 8 - sizeof bits);
  update(&state, (uint8_t *)&bits, sizeof bits);
  for (int i = 0; i < 8; i++) {
    if (state.kind >= SHA384) state.wide[i] = __builtin_bswap64(state.wide[i]);
    else if (state.kind != MD5) state.narrow[i] = __builtin_bswap32(state.narrow[i]);
  }
  return JS_NewUint8ArrayCopy(context, (uint8_t *)state.wide, DIGEST_BYTES[state.kind]);
}
