"""Finds out from a statement's text whether it could give a date function the modifier 'localtime' or 'utc'."""

import re

ZONE_MODIFIERS = ("localtime", "utc")
# How many arguments each date function takes before its modifiers.
DATE_FUNCTIONS = {"date": 1, "time": 1, "datetime": 1, "julianday": 1, "unixepoch": 1, "strftime": 2}

_DATE_FUNCTION = re.compile("|".join(DATE_FUNCTIONS))
# A comment, a string, a quoted name, a word, or any other character.
_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|\w+|\S""",
    re.DOTALL,
)


def may_change_zone(sql: str) -> bool:
    """True unless every modifier is a plain string that names no zone. A parameter or a column could hold anything."""
    sql = sql.lower()
    if not _DATE_FUNCTION.search(sql):
        return False
    # For each open parenthesis, how many commas are to come before the modifiers, or None if it is no date function's.
    commas_left: list[int | None] = []
    previous = ""
    for match in _TOKEN.finditer(sql):
        token = match[0]
        if token.startswith(("--", "/*")):
            continue
        left = commas_left[-1] if commas_left else None
        if token == ")":
            del commas_left[-1:]
        elif token == ",":
            if left:
                commas_left[-1] = left - 1
        elif left == 0 and (token[0] != "'" or token.strip("'") in ZONE_MODIFIERS):
            return True
        elif token == "(":
            commas_left.append(DATE_FUNCTIONS.get(previous.strip('"`[]')))
        previous = token
    return False
