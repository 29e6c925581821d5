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
