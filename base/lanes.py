"""SIMD values for compiled code, so that one kernel serves one item at a time or a register full of them.

A `Lanes` value holds `width` numbers. Arithmetic and comparisons work lane by lane, and a plain number
on either side is spread over all lanes in their precision. LLVM maps the lanes to whatever registers
the machine has. The functions here also take plain floats, and all exist only inside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

REGISTER_BYTES = 64


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


class LanePointer(types.Type):
    """Memory read as `Lanes`: `p[i]`, `p[i] = value` and `p + n`, with no bounds check.

    Item i is `width` adjacent numbers or, if `spread`, one number that all lanes share.
    """

    def __init__(self, dtype: types.Type, width: int, spread: bool = False) -> None:
        self.item, self.step = Lanes(dtype, width), 1 if spread else width
        super().__init__(f"LanePointer({dtype}, {width}, {self.step})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.width)
        )


@register_model(LanePointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanePointer) -> None:
        super().__init__(manager, kind, manager.lookup(kind.item.dtype).get_value_type().as_pointer())


def _common(*kinds: Any) -> Any:
    """The type that operands are brought to: that of the lanes among them, or else of the first float."""
    if all(isinstance(kind, Lanes | types.Number) for kind in kinds):
        preferred = [kind for wanted in (Lanes, types.Float) for kind in kinds if isinstance(kind, wanted)]
        return preferred[0] if preferred else None
    return None


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == target or not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, source, target.dtype), cgutils.int32_t(0)
    )
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, target.width), None)
    )


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    target = _common(*kinds)
    return [_convert(context, builder, v, kind, target) for kind, v in zip(kinds, values, strict=True)]


def _declare(function: Any, result_for: Callable[..., Any]) -> None:
    """Type `function` directly. An overload would compile a wrapper for each operator, which is slow."""

    @infer_global(function)
    class Template(AbstractTemplate):
        key = function

        def generic(self, kinds: tuple[Any, ...], _: Any) -> Any:
            result = result_for(*map(types.unliteral, kinds))
            return None if result is None else result(*map(types.unliteral, kinds))


def _define_binary(functions: tuple[Any, ...], emit: Callable[..., Any], gives_mask: bool = False) -> None:
    def result_for(*kinds: Any) -> Any:
        kind = _common(*kinds) if len(kinds) == 2 else None
        if not isinstance(kind, Lanes):
            return None
        return Lanes(types.boolean, kind.width) if gives_mask else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values))

    for function in functions:
        _declare(function, result_for)
        for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


_define_binary((operator.add, operator.iadd), _arithmetic("fadd"))
_define_binary((operator.sub, operator.isub), _arithmetic("fsub"))
_define_binary((operator.mul, operator.imul), _arithmetic("fmul"))
_define_binary((operator.truediv, operator.itruediv), _arithmetic("fdiv"))
_define_binary((max,), _choice(">"))
_define_binary((min,), _choice("<"))
_define_binary((operator.and_,), ir.IRBuilder.and_)
_define_binary((operator.or_,), ir.IRBuilder.or_)
for _symbol, _name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq"}.items():
    _define_binary((getattr(operator, _name),), _comparison(_symbol), gives_mask=True)

for _unary in (operator.neg, abs):
    _declare(_unary, lambda kind: kind if isinstance(kind, Lanes) else None)
_declare(operator.getitem, lambda kind, _: kind.item if isinstance(kind, LanePointer) else None)
_declare(operator.setitem, lambda kind, *_: types.none if isinstance(kind, LanePointer) else None)
for _function in (operator.add, operator.iadd):
    _declare(_function, lambda kind, _: kind if isinstance(kind, LanePointer) else None)


@lower_builtin(operator.neg, Lanes)
def _negate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.fneg(values[0])


def call_llvm(builder: Any, name: str, kind: Any, value: Any) -> Any:
    """Apply one of LLVM's own functions to a float or to lanes."""
    suffix = f"v{kind.width}f{kind.dtype.bitwidth}" if isinstance(kind, Lanes) else f"f{kind.bitwidth}"
    signature = ir.FunctionType(value.type, [value.type])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), [value]
    )


@lower_builtin(abs, Lanes)
def _absolute(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return call_llvm(builder, "fabs", signature.return_type, values[0])


@lower_builtin(operator.add, LanePointer, types.Integer)
@lower_builtin(operator.iadd, LanePointer, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    items = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(values[0], [builder.mul(items, items.type(signature.args[0].step))], inbounds=True)


@lower_builtin(operator.getitem, LanePointer, types.Integer)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, address = signature.args[0], _advance(context, builder, signature, values)
    if pointer.step < pointer.item.width:
        return _convert(context, builder, builder.load(address), pointer.item.dtype, pointer.item)
    vector = context.get_value_type(pointer.item)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


@lower_builtin(operator.setitem, LanePointer, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = _convert(context, builder, values[2], signature.args[2], signature.args[0].item)
    address = _advance(context, builder, signature, values)
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)
    return context.get_dummy_value()


@intrinsic
def lanes_at(typing: Any, array: Any, start: Any) -> Any:
    """A `LanePointer` of full registers into a contiguous array, from its flat index `start`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    return LanePointer(array.dtype, 8 * REGISTER_BYTES // array.dtype.bitwidth)(array, types.intp), lower


@intrinsic
def like(typing: Any, model: Any, number: Any) -> Any:
    """`number` in the type of `model`: a float, lanes, or the lanes behind a pointer."""
    target = model.item if isinstance(model, LanePointer) else model

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _convert(context, builder, values[1], signature.args[1], target)

    return target(model, number), lower


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `mask` holds, and `other` in the rest."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, signature.args[1:], values[1:]))

    return _common(chosen, other)(mask, chosen, other), lower


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(values[0], ir.IntType(mask.width)))

    return types.boolean(mask), lower
