"""The library's logger and warnings."""

import logging
import os
import sys
import warnings
from types import FrameType

from acl.core._errors import AclWarning

logger = logging.getLogger("acl")
logger.addHandler(logging.NullHandler())


def warn(message: str) -> None:
    """Issue an AclWarning that points at the user's line, and log it."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("acl."):
        frame, level = frame.f_back, level + 1
    logger.warning("%s", message)
    warnings.warn(message, AclWarning, stacklevel=level)


def follow_environment() -> None:
    """Send the log to stderr if ACL_LOG names a level."""
    name = os.environ.get("ACL_LOG", "").strip()
    if not name:
        return
    level = logging.getLevelNamesMapping().get(name.upper())
    if level is None:
        warn(f"ACL_LOG is {name!r}; expected debug, info, warning or error")
        return
    logger.setLevel(
        min([level, *(each.level for each in logger.handlers if each.level and each.name != "ACL_LOG")])
    )
    if (handler := next((each for each in logger.handlers if each.name == "ACL_LOG"), None)) is None:
        handler = logging.StreamHandler()
        handler.name = "ACL_LOG"
        handler.setFormatter(logging.Formatter("acl: %(levelname)s: %(message)s"))
        logger.addHandler(handler)
    handler.setLevel(level)  # another handler may have asked the logger for more
