"""From a graph to a recipe. It needs facts about a device, but no device."""

from acl.compiler._chains import CHAIN_TRIAL
from acl.compiler._compile import Compiled, compile_graph
from acl.compiler._limits import ArgumentLimitError, WorkGroupLimitError, fitted, require_fit
from acl.compiler._steps import DeviceFacts, Options, Step
