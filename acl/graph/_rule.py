"""Rule: the ways in which definitions of attention differ."""

from enum import Enum, auto


class Rule(Enum):
    """Which queries get weights of 0. Any other gets NaN if a score is NaN or +inf, or all are -inf."""

    PLAIN = auto()  # none
    ZERO_IF_EMPTY = auto()  # those whose scores are all -inf
    ZERO_IF_NAN = auto()  # all that would get NaN
    # The empty ones, and those whose masks hide every key. Hiding here adds -inf, so a hidden NaN counts.
    ZERO_IF_MASKED = auto()


MAX_HEAD_SIZE = 512
BAD_KEY_LENGTH = "key_length is negative, or greater than the number of keys"
