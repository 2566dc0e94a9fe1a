"""Finds the script inside a Markdown fence, which is how a model often sends one."""

import re

_OPENING = re.compile(r"\s*(`{3,})[ \t]*[\w+#.-]*[ \t]*(?=\r?\n)")


def unfenced(code: str) -> str:
    """Returns the contents of a script that is one fence, and any other script as it is.

    The fence's first line stays as an empty one, so that an error's line is a line of the text that was sent.
    """
    if not (opening := _OPENING.match(code)):
        return code
    contents, _, closing = code[opening.end() :].rstrip().rpartition("\n")
    if closing.strip().strip("`") or len(closing.strip()) < len(opening[1]):
        return code
    # A line such as #!/usr/bin/env node may only come first, and means nothing here.
    return "\n" * opening[0].count("\n") + re.sub(r"\A(\r?\n)#!.*", r"\1", contents) + "\n"
