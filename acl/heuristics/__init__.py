"""Which config serves a problem. The shipped trees are in trees/."""
