"""Processor instructions that numba lacks, for use inside kernels. LLVM lowers them for any target."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its type hints overlook that callers pass no typing context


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
