"""The object model, data types and errors. Knows nothing of OpenCL."""

from acl.core import _views as views
from acl.core._checks import extents, flag, instance, integer, integers, member, path, real
from acl.core._descriptor import (
    MAX_DIMENSIONS,
    TensorDescriptor,
    byte_range,
    dense_strides,
    element_strides,
    may_overlap_itself,
    packed_batch,
    require_fixed,
)
from acl.core._device import (
    DOT_EXTENSIONS,
    EXTRAS,
    IMAGE_WIDTH,
    POCL,
    DeviceInfo,
    Extra,
    has_local_memory,
    has_tensor_cores,
    lineage,
    nvidia_driver_version,
    with_fast_math,
    without,
)
from acl.core._dim import Assumptions, Dim, Sizes, bounds, current, substituted, symbol_of, symbols_in
from acl.core._dtypes import (
    CODES,
    FLOATS,
    TIMED_NAMES,
    TREE_TYPES,
    Array,
    DataType,
    DataTypeLike,
    data_type,
    product_type,
    saturated,
    timed_type,
)
from acl.core._enums import ActivationKind, ExecutionMode, Slot, Target, TuningMode
from acl.core._errors import (
    AclError,
    AclWarning,
    ArgumentTypeError,
    BuildError,
    DeviceError,
    ExchangeError,
    InvalidArgumentError,
    InvalidStateError,
    InvalidTargetError,
    OutOfMemoryError,
    RangeError,
    Status,
    TensorIndexError,
    UnsupportedConfigError,
    UnsupportedTargetError,
)
from acl.core._formats import GGUF_FORMATS, Field, Format, linear_format
from acl.core._log import follow_environment, logger, warn
from acl.core._nests import MAX_NESTING, NESTS, arranged, keyed, leaves, mapped
from acl.core._objects import (
    Allocator,
    Arithmetic,
    Child,
    Closeable,
    IContext,
    IOperator,
    IQueue,
    ITensor,
    TensorPack,
)
from acl.core._polynomial import Atom
from acl.core._quantized import PANEL_ROWS, STEP_COLUMNS, QuantizedDescriptor, panel_bytes, require_plain
from acl.core._ranges import Ranged, at_sizes, evaluator
from acl.core._recent import Recent
from acl.core._recipe import (
    FULL_ALIGNMENT,
    Argument,
    Fault,
    Image,
    Joined,
    Launch,
    Layout,
    Offset,
    Pointer,
    Recipe,
    Size,
    StatusWord,
    argument_offsets,
    laid_out,
    lifetimes,
    renamed,
)
from acl.core._signature import Signature, require_layout, with_fixed
from acl.core._sizes import (
    band,
    broadcast_shapes,
    ceil_div,
    common_factor,
    even_step,
    greater,
    is_fixed,
    is_multiple,
    lesser,
    power_of_two,
    present,
    require_equal,
    round_up,
    same,
    typical,
)
from acl.core._syntax import Axes, TensorSyntax, has_tensor, refuse_in_trace, tracing
from acl.core._tuner import ShapeObserver, Tuner
from acl.core._views import Span, broadcast, merge_axes
