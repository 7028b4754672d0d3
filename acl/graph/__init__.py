"""Nodes and values. Nothing here knows of kernels."""

from acl.graph._activation import ActivationFunction, parameter_count
from acl.graph._build import (
    BOOL,
    F32,
    Tensor,
    Value,
    apply,
    approximated,
    choice,
    common_type,
    converted,
    float_type,
    floating,
    formula,
    full,
    is_wide_integer,
    joint_shape,
    limits,
    number_of,
    one_axis,
    permuted,
    required,
    reshaped,
    rounded,
    select,
    some_axes,
    spread,
    tensor,
    viewed,
)
from acl.graph._group import FOLD, MEMORY, Group, memory_of
from acl.graph._nodes import (
    Attention,
    Concat,
    Elementwise,
    Gather,
    Input,
    Node,
    Pad,
    Product,
    Reduce,
    Require,
    Resample,
    Scalar,
    Slide,
    Viewed,
    ancestry,
    unviewed,
)
from acl.graph._products import MAX_EXTENT, ProductShape, check_addend
from acl.graph._rule import BAD_KEY_LENGTH, MAX_HEAD_SIZE, Rule
from acl.graph._views import (
    Broadcast,
    Chain,
    Memory,
    Path,
    Permute,
    Reshape,
    Shape,
    Slice,
    Through,
    inverse,
    is_invertible,
    join,
    prepend,
)
from acl.graph._window import Window
