"""Processor instructions that numba lacks, for use inside kernels. LLVM lowers them for any target."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its type hints overlook that callers pass no typing context
_FUSE = ("contract",)
TILE_ROWS, TILE_COLUMNS = 7, 16  # of `multiply_tile`: its sums stay in AVX2's registers


@intrinsic
def popcount(typing_context: Any, value: Any) -> Any:
    """`popcount(uint64) -> int64`: the number of set bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@intrinsic
def two_distances(typing_context: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """`two_distances(a, i, b, j)`: the Hamming distances from a[i] to b[j] and to b[j + 1].

    Both arrays are contiguous N x 4 uint64. One 512-bit count does it, which LLVM does not find by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32, int64 = ir.IntType(32), ir.IntType(64)

        def load(array_type: Any, array: Any, row: Any, lanes: int) -> Any:
            data = context.make_array(array_type)(context, builder, array).data
            address = builder.gep(data, [builder.mul(row, row.type(4))])
            return builder.load(builder.bitcast(address, ir.VectorType(int64, lanes).as_pointer()), align=8)

        def pick(vector: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(
                vector, vector, ir.Constant(ir.VectorType(int32, len(lanes)), lanes)
            )

        bits = builder.xor(
            pick(load(a, arguments[0], arguments[1], 4), [0, 1, 2, 3] * 2),
            load(b, arguments[2], arguments[3], 8),
        )
        count = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(bits.type, [bits.type]), "llvm.ctpop.v8i64"
        )
        sums = builder.trunc(builder.call(count, [bits]), ir.VectorType(int32, 8))
        for neighbour in 1, 2:
            sums = builder.add(sums, pick(sums, [lane ^ neighbour for lane in range(8)]))
        totals = [builder.zext(builder.extract_element(sums, int32(lane)), int64) for lane in (0, 4)]
        return context.make_tuple(builder, signature.return_type, totals)

    if not all(array.layout == "C" and array.dtype == types.uint64 for array in (a, b)):
        return None
    return types.UniTuple(types.int64, 2)(a, types.intp, b, types.intp), generate


@intrinsic
def multiply_tile(typing_context: Any, a: Any, b: Any, out: Any, column: Any) -> Any:
    """`multiply_tile(a, b, out, column)`: the first TILE_ROWS of `out = a @ b`, in TILE_COLUMNS from there.

    All are contiguous float32 matrices. LLVM does not keep a tile in registers by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, left = ir.VectorType(ir.FloatType(), TILE_COLUMNS), arguments[3]
        arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3)]
        rows = [left.type(i) for i in range(TILE_ROWS)]

        def address(which: int, i: Any, j: Any, kind: Any) -> Any:
            found = cgutils.get_item_pointer(context, builder, signature.args[which], arrays[which], [i, j])
            return builder.bitcast(found, kind.as_pointer())

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        first_lane = ir.VectorType(ir.IntType(32), TILE_COLUMNS)(None)
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            factors = builder.load(address(1, loop.index, left, vector), align=4)
            for i, total in zip(rows, sums, strict=True):
                one = builder.load(address(0, i, loop.index, vector.element))
                lanes = builder.insert_element(vector(None), one, rows[0])
                product = builder.fmul(builder.shuffle_vector(lanes, lanes, first_lane), factors, flags=_FUSE)
                builder.store(builder.fadd(builder.load(total), product, flags=_FUSE), total)
        for i, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), address(2, i, left, vector), align=4)
        return context.get_dummy_value()

    if not all(array == types.float32[:, ::1] for array in (a, b, out)):
        return None
    return types.void(a, b, out, types.intp), generate


@intrinsic
def copy_32_bytes(typing_context: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
    """`copy_32_bytes(source, start, target, at)`, by flat index. LLVM unrolls so short a loop into bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        origin, destination = (
            builder.gep(context.make_array(array)(context, builder, arguments[i]).data, [arguments[i + 1]])
            for i, array in ((0, source), (2, target))
        )
        cgutils.raw_memcpy(builder, destination, origin, ir.IntType(64)(32), 1)
        return context.get_dummy_value()

    if not all(array.layout == "C" and array.dtype == types.uint8 for array in (source, target)):
        return None
    return types.void(source, types.intp, target, types.intp), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)`: start loading a contiguous array's flat element. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        for_reading, keep_close, as_data = int32(0), int32(3), int32(1)
        builder.call(function, [address, for_reading, keep_close, as_data])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate
