"""Tells from one line alone what part it plays and how grave it sounds, by conventions that many tools share."""

import re
from enum import Enum, IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from sandpool.capture.shapes import INDENTATION, Shape, shape

_READ_CHARS = 500  # Only this much of a line is looked at, which bounds the work of every pattern here.


class Level(IntEnum):
    """How much a line looks like a failure."""

    PLAIN = 0
    WARNING = 1
    MENTION = 2  # It has a word such as "failed", as ordinary prose may.
    PLACED = 3  # It is about a place in a file, and does not say how grave that is.
    ERROR = 4


class Role(Enum):
    """The part that a line plays. Its pattern in `_ROLES` says what each one is."""

    BLANK = auto()
    NOISE = auto()
    PASS = auto()
    BANNER = auto()
    SECTION = auto()
    TITLE = auto()
    TRACEBACK = auto()
    CAUSE = auto()
    EXCEPTION = auto()
    LIBRARY = auto()
    FRAME = auto()
    POINTER = auto()
    SOURCE = auto()
    NOTE = auto()
    DIAGNOSTIC = auto()
    TEXT = auto()


# These patterns see every digit as a 1 (see `traits_of`), so they must not ask for any other digit.
_FILE = r"(?:[A-Za-z]:)?[^\s:()\"']*[^\s\d:()\"'][^\s:()\"']{0,8}"
_PLACE = rf"(?=[^\s:]*[./\\]|[A-Z]:|\w*file:){_FILE}(?::\d+(?:[:.-]\d+){{0,3}}|\(\d+(?:,\d+)*\)|:\[\d+,\d+\])"
_FRAME = (
    r"\s+at \S.*(?:\d|\))(?: \{| ~?\[.*\])?$|\s*File \"|\s*(?:-->|┌─|╭─|❯) ?\[?\S+:\d|\s+(?:#\d+ |by \dx|from \S+:\d)"
    rf"|\s*+{_PLACE}(?:: in \S+|: [A-Z]\w+|: ?|:in .*| \+\dx\w+)?$"
    r"|\s+(?:\S+ \(|location: '|node:)\S+:\d+['),]*$|thread .* panicked at \S+:$|In \S+ line \d+:$"
)
_OTHERS_CODE = (
    r"site-packages/|dist-packages/|lib/python\d|<frozen |node_modules/|\bnode:|/rustc/|/usr/(?:lib|include)|sysdeps/"
    r"|/src/(?:runtime|testing)/|at (?:java|jdk|sun|org\.junit|org\.apache\.maven)\.|<anonymous>\)"
)
_THROWN = r"(?:[\w$]+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Interrupt|Exit|Failure)"
# The first pattern that matches the start of a line gives its role.
_ROLES = {
    Role.BLANK: r"[\s{}\[\](),;=_*#~⎯─━-]*(?:\[\d+/\d+\]⎯)?$",
    # Lines of a failure that say nothing about it: a runner's bookkeeping and advice, and the frames of a runtime.
    Role.NOISE: r" +(?:duration_ms|type|failureType|generatedMessage|operator|code|stack): | +error: \|-$| *\.\.\.$"
    r"|E +(?:Omitting \d+ identical|Use -v+ to get|$)|E$|For more information about |Some errors have detailed "
    r"|goroutine \d+ |(?:created by )?testing\.[\w(]|panic\(|stack backtrace:| +\d+: [<\w].*::|note: .*RUST_BACKTRACE"
    r"|-{3,} Captured |(?:platform \w+ --|cachedir:|rootdir:|configfile:|plugins:|-- Docs:) "
    r"|(?:\S+ )?[.FEsxX]+ +\[ *\d+%\]$",
    # A test that passed.
    Role.PASS: r"\s*(?:[✓✔√] |ok \d|--- PASS|\[ +OK \]|PASSED )|.*(?: PASSED\b|\.\.\. ok$)",
    # The name of a failure whose text is not indented, and so runs to the next banner or section.
    Role.BANNER: r"_{1,} \S.* _{1,}$|-{4} .+ stdout -{4}$|panic: ",
    Role.SECTION: r"={3,} .* ={3,}$|failures:$|exit status \d",
    # The name of a test that failed.
    Role.TITLE: r"\s*+(?:[✖✕✗×✘●] (?!Console$)|\d+\) |not ok \d(?!.*# TODO)|(?:--- )?FAIL(?:ED)?:?\s|Failed test"
    r"|\[ +FAILED +\]|ERROR:? (?:\S+ \(\S+\)$|\S+\.py\b))|.*\S (?:\.\.\. (?:FAIL|ERROR)|FAILED|ERROR +\[ *\d+%)"
    r"(?:ED)?(?: +\[ *\d+%)?\]?$",
    Role.TRACEBACK: r"\s*Traceback \(most",
    Role.CAUSE: r"\s*(?:Caused by:|During handling of the above|The above exception was|\.\.\. \d+ more)",
    Role.EXCEPTION: rf"E {{3}}|\s*(?:Exception in thread \S+ |Uncaught )?{_THROWN}(?::|$| \[)",
    Role.LIBRARY: rf"(?={_FRAME}).*(?:{_OTHERS_CODE})",
    Role.FRAME: _FRAME,
    # What a compiler prints under a line of source, and the line itself.
    Role.POINTER: r"\s*+(?:[|│]\s*+)?[~-]*+\^|\s+[|│](?!.*[├└])|\s+~+\s*$",
    Role.SOURCE: r"\s*+>? *+\d++ *[|│]|> {3}",
    Role.NOTE: rf"\s*(?:= )?(?:note|help|hint):|\s*+{_PLACE}:? +(?:note:|required (?:from|by))",
    Role.DIAGNOSTIC: rf"\s*+{_PLACE}(?::\s|\s)|\s+\d+:\d+\s+(?:error|warning)\s",
}
_ROLE = re.compile("|".join(f"(?P<{role.name}>{pattern})" for role, pattern in _ROLES.items()))
# Some tools start every line with the same tag. A line's indentation and role are read from what follows it.
_MARGIN = re.compile(r"==\d+== ?|#\d+ \d+\.\d+ |#(?= {2})|[\w.-]+-\d+ +\| |\[(?:ERROR|WARNING|INFO)\] ")
_LOCATION = re.compile(rf"\s*+{_PLACE}")

_TAG = r"(?:^\s*|[:\]] +|\d ++-? *+|^npm )"
_ERROR = re.compile(
    r"(?<![\w./-])(?:ERROR|FATAL|CRIT(?:ICAL)?|SEVERE|PANIC|FAIL(?:ED|URE)?|CONFLICT|ERR)(?![\w/-]|\.\w)"
    rf"|{_TAG}(?:(?:[Ff]atal )?[Ee]rror|fatal|panic)(?: ?\[?[A-Z]*\d+\]?)?(?::|  )|^npm error|^E: |^\w+ Error\b"
    r"|(?:(?:level|severity)\W{1,4}|\[)(?:error|fatal|crit|emerg|alert)|panicked at|undefined reference|\*\*\* "
    r"|Segmentation fault|Assertion .* failed"
)
_WARNING = re.compile(r"(?<![\w./-])WARN(?:ING)?\b|[Ww]arning(?:\[\w+\]| \w+\d)?(?::|  )|\Wwarn(?:ing)?[\]\" ]|^W: ")
_MENTION = re.compile(
    r"(?:error|exception):|(?<![\w/.-])(?<!\b0 )(?<!\bno )(?:errors?|exception|fail(?:ed|ures?|ing|s)?|fatal|panic"
    r"|conflicts?|denied|refused|not found|no such|cannot|can't|could not|couldn't|unable to|invalid|timed out|killed"
    r"|aborted|out of memory)(?![\w/-]|\.\w|[=:] ?0\b)"
)
_REQUEST = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE|HEAD) /\S* (?:HTTP/[\d.]+\"? |-> )?(\d\d\d)\b")
_ALL_ONES = bytes.maketrans(b"023456789", b"1" * 9)
# A long number, a hash or a part of a UUID, once its digits are all ones.
_LONG_NUMBER = re.compile(rb"(?<!\w)(?=[1a-f]{4})[a-f]*+1[1a-f]*+(?!\w)")

# A quick test for lines that may be more than plain: one has a stem in its lower-case text, or matches a pattern below.
STEMS = (
    *("err", "exception", "fail", "fatal", "crit", "severe", "panic", "traceback", "conflict", "warn", "denied"),
    *("refused", "not ", "no such", "n't ", "unable", "invalid", "timed out", "killed", "abort", "out of memory"),
    *("undefined", "fault", "*** ", "emerg", "alert", "-->", "___", "---- "),
)
FAILED_REQUEST = re.compile(r" /\S* (?:HTTP/[\d.]+\"? |-> )?[45]\d\d\b")
SUSPECT_START = re.compile(r" *(?:[✖✕✗×✘●]|\d+\) |[EW]: |[^\s:(]{1,200}\.[A-Za-z]+[:(]\d)")


class Traits(NamedTuple):
    """What can be told of a line. `message` is its text without the place that it starts with, if any."""

    role: Role
    level: Level
    indent: int
    message: str
    shape: Shape
    is_request: bool


def _level(text: str, role: Role) -> Level:
    if role in (Role.PASS, Role.BLANK, Role.NOISE, Role.SECTION, Role.NOTE, Role.SOURCE, Role.FRAME, Role.LIBRARY):
        return Level.PLAIN
    if role is Role.TITLE and text.lstrip()[0] in "0123456789●":
        return Level.MENTION  # Lists and status reports are marked like this too.
    if role in (Role.BANNER, Role.TITLE, Role.TRACEBACK, Role.EXCEPTION):
        return Level.ERROR
    lowered = text.lower()
    if any(stem in lowered for stem in STEMS):
        error, warning = _ERROR.search(text), _WARNING.search(text)
        if warning and not (error and error.start() < warning.start()):
            return Level.WARNING
        if error:
            return Level.ERROR
        if role is not Role.DIAGNOSTIC and _MENTION.search(lowered):
            return Level.MENTION
    return Level.PLACED if role is Role.DIAGNOSTIC else Level.PLAIN


@lru_cache(maxsize=1024)
def _traits(text: str) -> Traits:
    inner = text[margin.end() :] if (margin := _MARGIN.match(text)) else text
    role = Role[found.lastgroup or ""] if (found := _ROLE.match(inner)) else Role.TEXT
    place = _LOCATION.match(inner) if role is Role.DIAGNOSTIC else None
    message = inner[place.end() :] if place else inner
    indent = len(inner) - len(inner.lstrip(INDENTATION))
    return Traits(role, _level(text, role), indent, message.strip(), shape(message), bool(_REQUEST.search(text)))


def traits_of(text: str) -> Traits:
    # Lines that differ only in their digits and hashes share one cached answer. Two things then need the real digits: a
    # count of zero, as in "0 errors", and the status of a web request.
    text = text[:_READ_CHARS]
    traits = _traits(_LONG_NUMBER.sub(b"1111", text.encode().translate(_ALL_ONES)).decode())
    if traits.level is Level.MENTION and traits.role is Role.TEXT and not _MENTION.search(text.lower()):
        traits = traits._replace(level=Level.PLAIN)
    if traits.is_request and (request := _REQUEST.search(text)) and request[1][0] in "45":
        level = max(traits.level, Level.ERROR if request[1][0] == "5" else Level.WARNING)
        traits = traits._replace(level=level, shape=(*traits.shape, request[1]))
    return traits
