"""A sample as a graph, compiled and run under a config of the caller's choice."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from acl import ops
from acl.compiler import Compiled, DeviceFacts, Options, compile_graph
from acl.core import (
    Atom,
    DeviceInfo,
    Layout,
    Signature,
    TensorDescriptor,
    UnsupportedConfigError,
    product_type,
    with_fixed,
)
from acl.graph import Graph, Node, input_node, labelled, readable
from acl.heuristics import Choice, Chooser
from acl.kernels import FAMILIES, KernelConfig, search_space
from acl.runtime import Context, Engine, Program, Work
from acl.samples._checking import Expected, junk, random_inputs
from acl.samples._form import Form
from acl.samples._sample import Sample
from acl.samples._weights import tensor_of

_MOST_TRIES = 8


class _Definitions:
    """`acl.ops` on graph nodes, which need no context."""

    def __getattr__(self, name: str) -> Callable[..., Node]:
        def define(*arguments: Any, **keywords: Any) -> Node:
            return labelled(getattr(ops, name).define(*arguments, **keywords), name)

        return define


def _graph(form: Form, inputs: Sequence[TensorDescriptor]) -> Graph:
    first_weight = len(inputs) - form.weights
    nodes = {f"x{at}": input_node(each, at >= first_weight) for at, each in enumerate(inputs)}
    return Graph(nodes, {"y": form.function(_Definitions(), *map(readable, nodes.values()))})


def compiled_for(
    sample: Sample, device: DeviceInfo, config: KernelConfig | None = None, chooser: Chooser | None = None
) -> Compiled:
    """With no device at hand. Raises UnsupportedConfigError if the config does not take the sample."""
    *inputs, result = sample.descriptors()
    facts = DeviceFacts(device, chooser or Chooser(device, device.ip_target))
    return compile_graph(_graph(sample.definition, inputs), facts, Options(config), {"y": Layout(result)})


@lru_cache(4096)
def choice_for(sample: Sample, device: DeviceInfo) -> Choice | None:
    """That for its first kernel of the sample's own kind, if the compiler gives it any."""
    with suppress(UnsupportedConfigError):
        return next((each for each in compiled_for(sample, device).choices if each.kind == sample.kind), None)
    return None


def takes(sample: Sample, config: KernelConfig, device: DeviceInfo) -> bool:
    with suppress(UnsupportedConfigError):
        return any(each.config == config for each in compiled_for(sample, device, config).choices)
    return False


def default_for(sample: Sample, family: str, device: DeviceInfo) -> KernelConfig | None:
    """The family's default config, or failing that one from its search space, if any takes the sample."""
    if (choice := choice_for(sample, device)) is None:
        return None
    space = islice(search_space(family, sample.data_type, device), _MOST_TRIES)
    configs = chain([FAMILIES[family].default(choice.problem, device)], space)
    return next((each for each in configs if takes(sample, each, device)), None)


def program_of(
    engine: Engine, form: Form, inputs: Sequence[TensorDescriptor], config: KernelConfig | None = None
) -> Program:
    """It runs on the inputs and then the result."""

    def define(fixed: Mapping[Atom, int]) -> Work:
        return Work(_graph(form, [with_fixed(each, fixed) for each in inputs]), Options(config))

    return Program(engine, Signature({f"x{at}": each for at, each in enumerate(inputs)}), ["y"], define)


def error_of(context: Context, sample: Sample, config: KernelConfig | None = None) -> float:
    """Of one run on random inputs; see `Expected.error`."""
    inputs, form = random_inputs(sample), sample.definition
    dtype = product_type(sample.data_type)
    arrays = *inputs, np.full(form.result, junk(dtype), dtype.numpy)
    tensors = [tensor_of(context, *each) for each in zip(sample.descriptors(), arrays, strict=True)]
    program = program_of(context._engine, form, sample.descriptors()[:-1], config)
    program.run(context._engine.stream, [each._body for each in tensors])
    return Expected(sample, inputs).error(tensors[-1].numpy())
