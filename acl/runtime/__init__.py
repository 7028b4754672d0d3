"""The OpenCL runtime: devices, programs, memory, queues and plans."""

from acl.runtime import _exchange as exchange
from acl.runtime import _process as process
from acl.runtime import _transfer as transfer
from acl.runtime._api import driver, failure
from acl.runtime._builders import most_builders
from acl.runtime._building import build_programs
from acl.runtime._cache import MAX_BYTES, DiskCache, digest
from acl.runtime._choice import open_engine
from acl.runtime._codes import Arranged, Grain, arrange_codes
from acl.runtime._compile import CompileContext, PathLike, program_text
from acl.runtime._constants import Held, as_held, run_step
from acl.runtime._context import ClContext, Context, CpuContext
from acl.runtime._devices import HOW_TO_GET_A_DRIVER, Device, DeviceLike, devices
from acl.runtime._engine import Engine, Settings
from acl.runtime._event import ClEvent
from acl.runtime._host import address_of, allocate_bytes, as_array
from acl.runtime._options import BuildOptions
from acl.runtime._packing import Packer, upload_weights
from acl.runtime._pinned import pinned_bytes
from acl.runtime._plan import Binding, with_headroom
from acl.runtime._planning import chooser_of, plan_graph
from acl.runtime._pool import block_over
from acl.runtime._process import ending_with_python
from acl.runtime._program import MAX_PLANS, Planner, Program, Shapes, plan_ahead
from acl.runtime._quantized_tensor import QuantizedTensor
from acl.runtime._queue import ClQueue, stream_of
from acl.runtime._regions import Region
from acl.runtime._runner import RecipeRunner, Runner, copier
from acl.runtime._status import Failure
from acl.runtime._storage import Body, Storage, next_serial
from acl.runtime._stream import Stream
from acl.runtime._tensor import ClTensor, body_of
from acl.runtime._transfer import numbers
from acl.runtime._trial import trial_rounds
from acl.runtime._tuned import tuned_files
from acl.runtime._variant import Variant, Work
from acl.runtime._verdicts import every_verdict
from acl.runtime.drivers import child_environment, quirks_of
