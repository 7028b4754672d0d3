"""Which config serves a problem. The shipped trees are in trees/."""

from acl.heuristics._selection import (
    BUILT_IN,
    Choice,
    Chooser,
    ConfigSource,
    built_in_files,
    default_configs,
    file_configs,
)
