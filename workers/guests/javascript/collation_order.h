// The order in which Node sorts characters when it is given no locale, for collation.c.
//
// Capitals, accented letters and most ligatures are not listed, since Unicode's own data reduces them to what is.
// tests/engines/test_javascript_platform.py compares the result with Node.
#ifndef SANDPOOL_COLLATION_ORDER_H
#define SANDPOOL_COLLATION_ORDER_H

#include "collation.h"

// The characters that differ at the first level, from first to last.
static const uint_least16_t BASE_ORDER[] =
  // White space
  u"\t\n\v\f\r\x85\u2028\u2029 "
  // Punctuation
  u"‾_‗-‐‒–—―⁓,;⁏:!¡?¿‽.·⁕⁖⁘⁙⁚⁛⁜⁝⁞'‹›\"«»()[]{}⁅⁆‖§¶⁋@*⁎⁑/\\&⁊#%‰‱†‡•‣‧⁃⁌⁍′‵‸※‿⁔⁀⁐⁁⁂"
  // Symbols
  u"`´˜^¯˘˙¨˚˝¸˛ʹ͵ʺ˂˃˄˅ˆˇˈˉˊˋˌˍˎˏ˒˓˔˕˖˗˞˟˥˦˧˨˩˪˫ˬ˭˯˰˱˲˳˴˵˶˷˸˹˺˻˼˽˾˿°҂©®←→↑↓϶+±÷×<=>¬|¦~−⁒⁄"
  // Length marks, currencies and digits
  u"ːˑ¤¢$£¥₠₡₢₣₤₥₦₩₪₫€₭₮₯₰₱₲₳₴₵₶₷₸₹₺₻₼₽₾₿⃀0123456789"
  // Latin
  u"aⱥɐɑɒbʙƀɓƃcȼƈɕdɖɗƌȡẟeɇǝəɛɘɚɜɝɞʚɤfƒgɡɢǥɠʛɣƣhʜƕɦɧʻʽiıɪɨɩjȷɉʝɟʄkƙʞlʟƚɫɬɭȴɮƛʎmɱnɴɲƞɳȵŋoɶɔɵɷȣpƥɸqʠɋĸ"
  u"rʀɍɹɺɻɼɽɾɿʁsʂȿẜẝʃƪʅʆtŧⱦƫƭʈȶʇuʉɥʮʯɯɰʊvʋỽʌwʍxyʏɏƴỿȝzƶȥʐʑɀʒƹƺʓþƿƻƨƽƅʔɂˀʼˮʾʕʿˁʡʢʖǀǁǂǃʗʘʬʭ"
  // Greek and Coptic
  u"αβγδεϝͷϛζͱηθιϳκλμνξοπϻϟϙρϼσͼͻͽτυφχψωϡͳϸϣϥϧϩϫϭϯ"
  // Cyrillic
  u"аәӕбвгғӻҕӷдԁђԃҙеєжԫҗзԅԑѕӡԇиҋійјкқӄҡҟҝԟԛлӆԯԓԡљԉԕмӎнԩӊңӈԣҥњԋоөпԥҧҁрҏԗсԍҫтԏҭћуүұѹфхӽӿҳһԧѡѿѽѻцҵчԭҷӌҹҽҿџшщъыьҍѣэюя"
  u"ԙѥѧѫѩѭѯѱѳѵҩԝӏ";

// Characters that are not listed come after the last listed one of their kind, in the order of their code points.
enum { LAST_PUNCTUATION = u'⁂', LAST_SYMBOL = u'⁄', LAST_LETTER = u'ӏ' };

// The combining accents, from first to last. Those with no space between them are equal.
static const uint_least16_t ACCENT_ORDER[] =
  u"\u0332 \u0313\u0486 \u0314\u0485 \u0301 \u0300 \u0306 \u0302 \u030c \u030a \u0342 \u0308 \u030b \u0303 \u0307 "
  u"\u0338 \u0327 \u0328 \u0304 "
  // Rare marks above a letter
  u"\u030d\u030e\u0312\u0315\u031a\u033d\u033e\u033f\u0346\u034a\u034b\u034c\u0350\u0351\u0352\u0357\u035b\u035d"
  u"\u035e\u0484\u0487 "
  // Rare marks below a letter
  u"\u0316\u0317\u0318\u0319\u031c\u031d\u031e\u031f\u0320\u0329\u032a\u032b\u032c\u032f\u0333\u033a\u033b\u033c"
  u"\u0347\u0348\u0349\u034d\u034e\u0353\u0354\u0355\u0356\u0359\u035a\u035c\u035f\u0362 "
  u"\u0336\u0337 \u0335 \u0305 \u0309 \u030f \u0310 \u0311 \u031b \u0321 \u0322 \u0323 \u0324 \u0325 \u0326 \u032d "
  u"\u032e \u0330 \u0331 \u0334 \u0339 \u0345 \u0358 \u0360 \u0361";

typedef struct {
  uint_least16_t character;
  uint_least16_t spelling[4]; // A digit in it stands for an accent that sorts after all the real ones.
  Form form;
} Expansion;

// The characters that sort as others, where Unicode's decomposition does not say so, or says something else.
static const Expansion EXPANSIONS[] = {
  {u'đ', u"d\u0335", PLAIN}, {u'ħ', u"h\u0335", PLAIN}, {u'ł', u"l\u0335", PLAIN}, {u'ø', u"o\u0338", PLAIN},
  {u'æ', u"a1e", COMPATIBLE}, {u'œ', u"o1e", COMPATIBLE}, {u'ß', u"s1s", COMPATIBLE}, {u'ð', u"d1", COMPATIBLE},
  {u'ſ', u"s2", COMPATIBLE}, {u'ﬅ', u"s2t", COMPATIBLE}, {u'ŀ', u"l1", PLAIN}, {u'ỻ', u"ll", COMPATIBLE},
  {u'ȸ', u"db", COMPATIBLE}, {u'ȹ', u"qp", COMPATIBLE}, {u'ƾ', u"ts", COMPATIBLE}, {u'ƍ', u"zw", COMPATIBLE},
  {u'ʣ', u"dz", COMPATIBLE}, {u'ʥ', u"dʑ", COMPATIBLE}, {u'ʤ', u"dʒ", COMPATIBLE}, {u'ʩ', u"fŋ", COMPATIBLE},
  {u'ʪ', u"ls", COMPATIBLE}, {u'ʫ', u"lz", COMPATIBLE}, {u'ʦ', u"ts", COMPATIBLE}, {u'ʨ', u"tɕ", COMPATIBLE},
  {u'ʧ', u"tʃ", COMPATIBLE}, {u'₧', u"pts", COMPATIBLE},
  {u'‘', u"'1", COMPATIBLE}, {u'’', u"'2", COMPATIBLE}, {u'‚', u"'3", COMPATIBLE}, {u'‛', u"'4", COMPATIBLE},
  {u'“', u"\"1", COMPATIBLE}, {u'”', u"\"2", COMPATIBLE}, {u'„', u"\"3", COMPATIBLE}, {u'‟', u"\"4", COMPATIBLE},
  {u'΄', u"´", PLAIN}, {u'ς', u"σ", FINAL}, {u'ϲ', u"σ", COMPATIBLE}, {u'ͺ', u"ι", COMPATIBLE},
  {u'ϗ', u"και", COMPATIBLE}, {u'ґ', u"г1", COMPATIBLE},
};

typedef struct {
  uint32_t first, last;
  Form form;
} FormRange;

// The form of a character that has a compatibility decomposition. The first match counts; with none it is COMPATIBLE.
static const FormRange FORM_RANGES[] = {
  {0x00a0, 0x00a0, NO_BREAK}, {0x2007, 0x2007, NO_BREAK}, {0x2011, 0x2011, NO_BREAK}, {0x202f, 0x202f, NO_BREAK},
  {0x00aa, 0x00b3, SUPERSCRIPT}, {0x00b9, 0x00ba, SUPERSCRIPT}, {0x02b0, 0x02e4, SUPERSCRIPT},
  {0x1d2c, 0x1d61, SUPERSCRIPT}, {0x2070, 0x207f, SUPERSCRIPT}, {0x2120, 0x2120, SUPERSCRIPT},
  {0x2122, 0x2122, SUPERSCRIPT}, {0x1d62, 0x1d6a, SUBSCRIPT}, {0x2080, 0x209c, SUBSCRIPT},
  {0x00bc, 0x00be, FRACTION}, {0x2150, 0x215f, FRACTION}, {0x2460, 0x2473, CIRCLED}, {0x24b6, 0x24ea, CIRCLED},
  {0x3000, 0x3000, WIDE}, {0xff00, 0xffef, WIDE}, {0x1d400, 0x1d7ff, STYLED},
};

// The blocks whose combining marks are accents. In other blocks, such as India's, they are vowels and count as letters.
static const struct { uint32_t first, last; } ACCENT_BLOCKS[] = {
  {0x0300, 0x06ff}, {0x1ab0, 0x1aff}, {0x1dc0, 0x1dff}, {0x20d0, 0x20ff}, {0x3099, 0x309a}, {0xfe20, 0xfe2f},
};

#endif
