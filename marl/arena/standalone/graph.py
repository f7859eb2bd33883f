"""Builds ONNX graphs from expressions that read like numpy's.

Tracing with torch would take many seconds for the loops, and for the shapes that depend on what a picture shows.
"""

from collections.abc import Callable, Sequence
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

OPSET = 20
_RESULT_TYPES: dict[str, Any] = dict.fromkeys(["Equal", "Less", "Greater"], bool)
_RESULT_TYPES |= dict.fromkeys(["ArgMin", "NonZero", "Shape", "Size"], np.int64)
_END = np.iinfo(np.int64).max


class Value:
    """A tensor in a graph. Operators broadcast and promote as numpy's do, but `//` rounds toward zero."""

    __array_ufunc__ = None  # So that an array on the left of an operator leaves it to this class.

    def __init__(self, graph: Graph, name: str, dtype: DTypeLike) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def op(self, kind: str, *others: Any, **attributes: Any) -> Value:
        """The result of an ONNX operator whose first input is this."""
        return self.graph.node(kind, [self, *others], [_RESULT_TYPES.get(kind, self.dtype)], **attributes)[0]

    def _binary(self, kind: str, other: Any, is_reversed: bool = False) -> Value:
        first, second = self.graph.promoted(*((other, self) if is_reversed else (self, other)))
        return first.op(kind, second)

    __add__ = __radd__ = partialmethod(_binary, "Add")
    __mul__ = __rmul__ = partialmethod(_binary, "Mul")
    __sub__, __rsub__ = partialmethod(_binary, "Sub"), partialmethod(_binary, "Sub", is_reversed=True)
    __floordiv__, __mod__ = partialmethod(_binary, "Div"), partialmethod(_binary, "Mod")
    __lt__, __gt__ = partialmethod(_binary, "Less"), partialmethod(_binary, "Greater")
    __and__, __or__ = partialmethod(_binary, "And"), partialmethod(_binary, "Or")
    equals = partialmethod(_binary, "Equal")
    minimum, maximum = partialmethod(_binary, "Min"), partialmethod(_binary, "Max")

    def __truediv__(self, other: Any) -> Value:
        return self.astype(float)._binary("Div", other)

    def __invert__(self) -> Value:
        return self.op("Not")

    def __getitem__(self, key: Any) -> Value:
        """Indices along the first axis, or else a slice or None for each leading axis."""
        if not isinstance(key, tuple | slice | None):
            return self.op("Gather", key)
        keys, value = key if isinstance(key, tuple) else (key,), self
        if added := [axis for axis, own in enumerate(keys) if own is None]:
            value = value.op("Unsqueeze", added)
        cuts = [
            (own.start or 0, _END if own.stop is None else own.stop, axis, own.step or 1)
            for axis, own in enumerate(keys)
            if own not in (None, slice(None))
        ]
        return value.op("Slice", *zip(*cuts, strict=True)) if cuts else value

    def astype(self, dtype: DTypeLike) -> Value:
        """This as another type."""
        return self if self.dtype == dtype else self.graph.node("Cast", [self], [dtype], to=_code(dtype))[0]

    def reshape(self, *shape: int) -> Value:
        """This in another shape."""
        return self.op("Reshape", np.array(shape, np.int64))

    def sum(self, axis: int) -> Value:
        """The sums along an axis. Booleans are counted."""
        return (self.astype(np.int64) if self.dtype == bool else self).op("ReduceSum", [axis], keepdims=0)

    def nonzero(self) -> Value:
        """The indices of a vector's true values."""
        return self.op("NonZero")[0]

    def indices(self) -> Value:
        """The numbers from 0 up to the length of the first axis."""
        return self.graph.constant(0).op("Range", self.op("Shape")[0], 1)

    def argsort(self) -> Value:
        """The indices that sort a vector, with equal values left in their order."""
        return self.graph.node("TopK", [self, self.op("Shape")], [self.dtype, np.int64], largest=0)[1]

    def where(self, chosen: Any, otherwise: Any) -> Value:
        """`chosen` where this is true, and `otherwise` elsewhere."""
        options = self.graph.promoted(chosen, otherwise)
        return self.graph.node("Where", [self, *options], [options[0].dtype])[0]

    def pad(self, rows: int, columns: int, fill: int) -> Value:
        """A matrix with more rows and columns at its ends."""
        return self.op("Pad", [0, 0, rows, columns], np.array(fill, self.dtype))

    def settled(self, step: Callable[[Value], Value]) -> Value:
        """This vector once `step` has been repeated until it changes nothing."""
        graph, outer = self.graph, self.graph.proto
        body = graph.proto = onnx.GraphProto(name=graph.new_name())
        graph.input(graph.new_name(), np.int64, ())  # A loop's body is also given its count and its condition.
        graph.input(graph.new_name(), bool, ())
        after = step(before := graph.input(graph.new_name(), self.dtype, [None]))
        graph.output(graph.new_name(), (~after.equals(before)).sum(0) > 0, ())
        graph.output(graph.new_name(), after, [None])
        graph.proto = outer
        return graph.node("Loop", [_END, True, self], [self.dtype], body=body)[0]


def concatenate(parts: Sequence[Any], axis: int = 0) -> Value:
    """Values and arrays end to end. At least one must be a `Value`."""
    first, *others = next(part for part in parts if isinstance(part, Value)).graph.promoted(*parts)
    return first.op("Concat", *others, axis=axis)


class Graph:
    """An ONNX graph that is being built."""

    def __init__(self) -> None:
        self.proto, self._numbers = onnx.GraphProto(name="policy"), count()

    def new_name(self) -> str:
        """A name that nothing else in the graph has."""
        return f"pipeline/{next(self._numbers)}"

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> Value:
        """Add an input."""
        self.proto.input.append(helper.make_tensor_value_info(name, _code(dtype), shape))
        return Value(self, name, dtype)

    def output(self, name: str, value: Value, shape: Sequence[int | None]) -> None:
        """Add an output."""
        self.proto.node.append(helper.make_node("Identity", [value.name], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, _code(value.dtype), shape))

    def constant(self, array: Any, dtype: DTypeLike | None = None) -> Value:
        """Add a number or an array."""
        array = np.asarray(array, dtype)
        self.proto.initializer.append(numpy_helper.from_array(array, name := self.new_name()))
        return Value(self, name, array.dtype)

    def promoted(self, *parts: Any) -> list[Value]:
        """Values, arrays and numbers, as values of their common type."""
        dtype = np.result_type(*(part.dtype if isinstance(part, Value) else part for part in parts))
        return [part.astype(dtype) if isinstance(part, Value) else self.constant(part, dtype) for part in parts]

    def node(self, kind: str, inputs: Sequence[Any], dtypes: Sequence[DTypeLike], **attributes: Any) -> list[Value]:
        """Add an ONNX operator, which has an output for each of `dtypes`."""
        names = [(own if isinstance(own, Value) else self.constant(own)).name for own in inputs]
        outputs = [Value(self, self.new_name(), dtype) for dtype in dtypes]
        self.proto.node.append(helper.make_node(kind, names, [own.name for own in outputs], **attributes))
        return outputs

    def call(self, other: onnx.GraphProto, inputs: Sequence[Value]) -> list[Value]:
        """Add all of another graph, and return its outputs for `inputs`."""
        other = onnx.compose.add_prefix_graph(other, "network/")
        for value, target in zip(inputs, other.input, strict=True):
            self.proto.node.append(helper.make_node("Identity", [value.name], [target.name]))
        self.proto.node.extend(other.node)
        self.proto.initializer.extend(other.initializer)
        return [Value(self, own.name, dtype_of(own)) for own in other.output]

    def model(self) -> onnx.ModelProto:
        """The finished model."""
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model_gen_version(self.proto, opset_imports=opsets, producer_name="marl")


def dtype_of(tensor: onnx.ValueInfoProto) -> np.dtype[Any]:
    """The type of a graph's input or output."""
    return helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)


def _code(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
