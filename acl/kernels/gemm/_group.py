"""A group with a product or a convolution, as a GEMM problem whose epilogue is the rest of the group."""

from dataclasses import dataclass, replace

from acl.codegen import Operand, Sampler, TemplateWriter, Vector
from acl.core import DeviceInfo, Layout, element_strides, is_fixed, same
from acl.graph import (
    Chain,
    Group,
    Input,
    ProductShape,
    Reshape,
    inverse,
    join,
    memory_of,
    quantized,
    unviewed,
)
from acl.kernels.fused import Emitter, Place, Tensors, operations
from acl.kernels.gemm._cpu_window import window_for_cpu
from acl.kernels.gemm._lowering import as_matrix, lower
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._weights import WeightLoader
from acl.kernels.gemm._window import WindowLoader


@dataclass(frozen=True)
class _Epilogue:
    group: Group
    tensors: Tensors
    device: DeviceInfo
    views: Chain  # from the group's space to the problem's

    def __call__(self, writer: TemplateWriter, value: Vector, at: Sampler) -> Vector:
        group, emitter = self.group, Emitter(writer, self.group, self.tensors, self.device)
        assert group.product is not None
        emitter.bound[group.product] = replace(value, dtype=group.product.dtype)
        for node in group.stored:
            if node is not group.root:
                emitter.store(node, Place(at, join(group.members[node], self.views)))
        return emitter.whole(group.root, Place(at, self.views))


def product_problem(group: Group, tensors: Tensors, device: DeviceInfo) -> GemmProblem:
    """Also names the tensors `a`, `b` and `out`."""
    node = group.product
    assert node is not None
    back = inverse(group.members[node])
    found = (
        *(memory_of(each, tensors.homes) for each in node.inputs),
        tensors.homes[group.root].viewed(back),
    )
    layouts = {}
    for name, memory in zip(("a", "b", "out"), found, strict=True):
        assert memory is not None
        tensors.named[name], layouts[name] = memory, Layout(memory.descriptor, tensors.alignment(memory))

    right = found[1]
    assert right is not None
    sizes = (
        extent for extent, step in zip(right.descriptor.shape, right.descriptor.strides, strict=True) if step
    )
    constant = (
        node.inputs[1].is_constant
        and not node.is_constant
        and is_fixed(right.start, *sizes, *node.inputs[1].shape[-2:])
    )
    if (layout := quantized(source := unviewed(node.inputs[1])[0])) is not None:
        tensors.named["b"] = tensors.homes[source]
        problem = lower(ProductShape.between(layouts["a"].descriptor, layouts["b"].descriptor), layouts)
        first = right.start // layout.dtype.itemsize
        problem = replace(problem, weights=WeightLoader.of(layout, problem.b, first, problem.k, device))
    elif node.window is None:
        shape = ProductShape.between(layouts["a"].descriptor, layouts["b"].descriptor)
        problem = lower(shape, layouts, constant)
    else:
        (groups, m, n), k = node.shape, node.inputs[1].shape[1]

        def operand(name: str, *extents: int) -> Operand:
            strides = element_strides(layouts[name].descriptor)[groups == 1 :]
            return replace(
                Operand.of(name, layouts[name]), strides=as_matrix(strides, *extents) if extents else strides
            )

        a, b, out = operand("a"), operand("b", k, n), operand("out", m, n)
        batch = (groups,) * (groups > 1)
        window = window_for_cpu(node.window, a) if device.is_cpu else WindowLoader(**vars(node.window))
        problem = GemmProblem(
            m=m, n=n, k=k, batch=batch, a=a, b=b, out=out, constant_rhs=constant, window=window
        )
    views = join((*back, Reshape(node.shape, (*problem.batch, problem.m, problem.n))), ())
    after = [each for each in group.members if each is not node and getattr(each, "formula", "") != "cast"]
    read = {unviewed(source)[0] for each in after for source in each.inputs} - group.members.keys()
    return replace(
        problem,
        right_is_ready=isinstance(source, Input) and tensors.homes[source].buffer == right.buffer,
        epilogue=_Epilogue(group, tensors, device, views),
        epilogue_operations=sum(map(operations, after)),
        epilogue_reads=any(same(each.size, node.size) for each in read),
    )
