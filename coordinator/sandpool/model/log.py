"""The one logger. It is never given a script's text or data, except as part of an exception that a tool raised."""

import logging

LOGGER = logging.getLogger("sandpool")


def is_heard(level: int) -> bool:
    """Whether the owner has set up logging for this level.

    Routine events are logged only then, since Python would otherwise print each warning to standard error.
    """
    return LOGGER.isEnabledFor(level) and LOGGER.hasHandlers()
