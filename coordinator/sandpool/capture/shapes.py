"""Reduces a line to its shape: what is left of it without its names, numbers and paths."""

import re
from functools import lru_cache
from itertools import groupby

Shape = tuple[str, ...]
NAME, NUMBER, QUOTED = "*", "0", "'"
PLACEHOLDERS = frozenset((NAME, NUMBER, QUOTED))

INDENTATION = " \t\xa0│├└─┬"  # The branches of a drawn tree count as indentation.

_MAX_WORDS = 32
_QUOTE = r"""‘[^’]{0,200}’|`[^`']{0,200}[`']|(?<![\w=])(?:'[^']{0,200}'|"[^"]{0,200}")"""
_WORD = r"\w+=(?![\"'])[^\s,;]+|[\w/\\]+(?:(?:[.@$-]|::)[\w/\\]+)*"
_TOKEN, _UNQUOTED_TOKEN = re.compile(f"{_QUOTE}|{_WORD}"), re.compile(_WORD)
_PLAIN = re.compile(r"[^\W\d_][^\W\d_A-Z]*(?:-[a-z]+)*|[A-Z]+|[A-Za-z.]*(?:Error|Exception|Warning)")
_CALENDAR = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_NUMBER = re.compile(rf"\d[\w.-]*|[a-f][\da-f-]{{6,}}|{_CALENDAR}")
_JSON_FIELD = re.compile(r'"(\w+)": ?(?:"([^"\s]*)"|([\w.-]+))')
_QUOTED_MESSAGE = re.compile(r"""(?:error|message): (['"])(.*)\1""")
_DIGITS = re.compile(r"\b(?:\dx)?[a-f]{0,8}\d[\da-f]*\b|\d+")
_LEAD = re.compile(rf"[{INDENTATION}]*(\"[^\"]{{0,200}}\"|[^\w\s/.]+|\S+)")


@lru_cache(maxsize=1024)
def _masked(token: str) -> str:
    if token[0] in "‘`'\"":
        return QUOTED
    if "=" in token:
        key, _, value = token.partition("=")
        return f"{_masked(key)}={value if _PLAIN.fullmatch(value) else ''}"
    if _NUMBER.fullmatch(token):
        return NUMBER
    return token if _PLAIN.fullmatch(token) else NAME


def shape(text: str) -> Shape:
    """Returns the plain words of `text`, with a placeholder for each run of names, numbers or quoted strings."""
    if text.startswith('{"'):  # In a JSON record every word is quoted, so there the quotes do not mark a name.
        tokens = _UNQUOTED_TOKEN.findall(_JSON_FIELD.sub(r"\1=\2\3", text))
    elif message := _QUOTED_MESSAGE.fullmatch(text.strip()):  # Nor do they where YAML quotes a whole message.
        tokens = _TOKEN.findall(message[2])
    else:
        tokens = _TOKEN.findall(text)
    return tuple(word for word, _ in groupby(map(_masked, tokens)))[:_MAX_WORDS]


def without_values(words: Shape) -> Shape:
    """Masks the value of each `key=value`, which `shape` keeps if it is a plain word."""
    return tuple(word.partition("=")[0] for word in words)


def without_numbers(text: str) -> str:
    return _DIGITS.sub(NUMBER, text)


def lead(text: str) -> str:
    """Returns how a line starts, after its indentation: its punctuation, or the shape of its first word."""
    first = found[1] if (found := _LEAD.match(text)) else ""
    word = NAME if (words := shape(first)) and words[0] in PLACEHOLDERS else "".join(words[:1])
    return word + ":" * first.endswith(":") if word else first[:3]
