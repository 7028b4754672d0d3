"""A checked request for a matrix product, and its graph."""

from collections.abc import Mapping, Sequence
from functools import partial

from acl.compiler import Options
from acl.core import (
    ArgumentTypeError,
    Atom,
    DataType,
    InvalidArgumentError,
    QuantizedDescriptor,
    Signature,
    TensorDescriptor,
    views,
    with_fixed,
)
from acl.graph import (
    ActivationFunction,
    Graph,
    ProductShape,
    apply,
    converted,
    input_node,
    labelled,
    product,
    readable,
)
from acl.kernels import GemmConfig
from acl.runtime import Body, Engine, Held, Program, Work


class GemmSpec:
    """`inputs` are what each run is given: a, then b, c and bias if they are read and not held."""

    def __init__(
        self,
        given: Mapping[str, TensorDescriptor],
        alpha: float,
        beta: float,
        activation: ActivationFunction | None,
        config: GemmConfig | None,
        constant_rhs: bool = False,
    ) -> None:
        self.given, self.config, self.constant_rhs = given, config, constant_rhs
        self._alpha, self._beta, self._activation = alpha, beta, activation
        a, b = given["a"], given["b"]
        if beta and "c" not in given:
            raise InvalidArgumentError(f"beta is {beta:g}, but there is no c for it to scale")
        if constant_rhs and not b.is_fixed:
            raise InvalidArgumentError(f"b is {b}, but a constant cannot have a Dim")
        unread = {"out", *["b"] * constant_rhs, *["c"] * (not beta)}
        self.inputs = {name: each for name, each in given.items() if name not in unread}
        self.is_fixed = all(each.is_fixed for each in given.values())
        # Other sizes may want b packed in another way, after it has changed.
        self.copies_right = constant_rhs and not self.is_fixed and not isinstance(b, QuantizedDescriptor)
        with Signature({name: each for name, each in given.items() if name != "out"}).at_largest():
            if isinstance(b, QuantizedDescriptor):
                b = TensorDescriptor(b.shape, a.dtype)
            elif isinstance(a, QuantizedDescriptor):
                a = TensorDescriptor(a.shape, b.dtype)
            shape = ProductShape.of(a, b)
            shape.require_extents(InvalidArgumentError)
            result = shape.result
            for name, dtypes in (("c", {a.dtype}), ("bias", {a.dtype, DataType.FLOAT32})):
                if name in given:
                    _check_addend(name, given[name], result, dtypes)
            self.output = out = given.get("out") or TensorDescriptor(result, a.dtype)
            if (out.shape, out.dtype) != (result, a.dtype):
                raise InvalidArgumentError(
                    f"out is {out.dtype} {out.shape}, but the result is {a.dtype} {result}"
                )

    def program(self, engine: Engine, held: dict[str, Held] | None, constant: bool = False) -> Program:
        """With `constant_rhs`, b will be in `held`. With `constant` it is given, but read-only for good."""
        if held is not None and self.constant_rhs:
            held["b"] = Held(None, Body)  # type: ignore[arg-type]
        pins = self.is_fixed and held is not None
        options = Options(self.config, packs_always=self.constant_rhs and self.is_fixed, keeps_config=pins)
        define = partial(self._work, options, {} if held is None else held, constant or self.constant_rhs)
        strides = {"out": self.output} if "out" in self.given else None
        return Program(engine, Signature(self.inputs), ["out"], define, strides)

    def _work(
        self, options: Options, held: Mapping[str, Held], constant: bool, fixed: Mapping[Atom, int]
    ) -> Work:
        b = self.given["b"]
        if self.copies_right:
            b = TensorDescriptor(b.shape, b.dtype)  # as the operator copies it
        tensors = {**self.inputs, "b": b}
        inputs = {
            name: input_node(with_fixed(each, fixed), constant and name == "b")
            for name, each in tensors.items()
        }
        nodes = {name: readable(each) for name, each in inputs.items()}
        y = product(nodes["a"], nodes["b"])
        dtype = y.dtype
        if self._alpha != 1:
            y = apply("multiply", y, self._alpha)
        if "c" in nodes:
            y = apply("add", y, apply("multiply", nodes["c"], self._beta))
        if "bias" in nodes:
            y = apply("add", y, nodes["bias"])
        y = converted(y if self._activation is None else self._activation.apply(y), dtype)
        return Work(Graph(inputs, {"out": labelled(y, "gemm")}), options, held)


def _check_addend(
    name: str, descriptor: TensorDescriptor, shape: Sequence[int], dtypes: set[DataType]
) -> None:
    if descriptor.dtype not in dtypes:
        raise ArgumentTypeError(f"{name} is {descriptor.dtype}, but must be {' or '.join(sorted(dtypes))}")
    try:
        views.broadcast(descriptor, shape)
    except InvalidArgumentError:
        raise InvalidArgumentError(
            f"{name}'s shape {descriptor.shape} does not broadcast to the result's, {shape}"
        ) from None
