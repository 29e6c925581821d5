"""Processor instructions that numba lacks, for use inside kernels. LLVM lowers them for any target."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its type hints overlook that callers pass no typing context
TILE_ROWS, TILE_COLUMNS = 7, 8  # of `multiply_tile`: its sums stay in AVX2's registers
LANES = 32  # bytes that `small_sums` adds at once
TERMS = 64  # in each of its sums


def _vector_at(context: Any, builder: Any, array_type: Any, array: Any, index: Any, kind: Any) -> Any:
    """A pointer to a value of LLVM's type `kind`, at a flat index of a contiguous array."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _pick(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(order))(order))


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.VectorType(value.type, lanes)(None)
    return _pick(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), [0] * lanes)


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
            start, kind = builder.mul(row, row.type(4)), ir.VectorType(int64, lanes)
            return builder.load(_vector_at(context, builder, array_type, array, start, kind), align=8)

        bits = builder.xor(
            _pick(builder, load(a, arguments[0], arguments[1], 4), [0, 1, 2, 3] * 2),
            load(b, arguments[2], arguments[3], 8),
        )
        count = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(bits.type, [bits.type]), "llvm.ctpop.v8i64"
        )
        sums = builder.trunc(builder.call(count, [bits]), ir.VectorType(int32, 8))
        for neighbour in 1, 2:
            sums = builder.add(sums, _pick(builder, sums, [lane ^ neighbour for lane in range(8)]))
        totals = [builder.zext(builder.extract_element(sums, int32(lane)), int64) for lane in (0, 4)]
        return context.make_tuple(builder, signature.return_type, totals)

    if not all(array.layout == "C" and array.dtype == types.uint64 for array in (a, b)):
        return None
    return types.UniTuple(types.int64, 2)(a, types.intp, b, types.intp), generate


@intrinsic
def half_byte_distances(typing_context: Any, source: Any, start: Any, table: Any, row: Any) -> Any:
    """`half_byte_distances(source, start, table, row)`: fill `table[row]` with 16 runs of LANES bytes.

    Run v holds the Hamming distance from v to each half of `source.flat[start:]`, in that half's place.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = ir.VectorType(ir.IntType(8), LANES), arguments[3].type
        halves = builder.load(
            _vector_at(context, builder, source, arguments[0], arguments[1], vector), align=1
        )
        ones, runs = vector([0x11] * LANES), [vector(None)]
        for place in range(4):
            bits = builder.and_(builder.lshr(halves, vector([place] * LANES)), ones)
            runs = [builder.add(run, differs) for differs in (bits, builder.xor(bits, ones)) for run in runs]
        for value, run in enumerate(runs):
            at = builder.add(builder.mul(arguments[3], index(16 * LANES)), index(value * LANES))
            builder.store(run, _vector_at(context, builder, table, arguments[2], at, vector), align=1)
        return context.get_dummy_value()

    if not source == table == types.uint8[:, ::1]:
        return None
    return types.void(source, types.intp, table, types.intp), generate


@intrinsic
def small_sums(typing_context: Any, table: Any, runs: Any, row: Any, limit: Any) -> Any:
    """`small_sums(table, runs, row, limit) -> uint64`: which of 2 × LANES sums are at most `limit`.

    From each of the table's TERMS rows, one run of `half_byte_distances` is added, modulo 256: the one that
    the high half of `runs[row, term]` names. Its low half must be 0. The sums of the low halves come first.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = ir.VectorType(ir.IntType(8), LANES), arguments[2].type
        first, four = builder.mul(arguments[2], index(TERMS)), vector([4] * LANES)

        def term(number: int) -> Any:
            at = builder.add(first, index(number))
            run = builder.load(_vector_at(context, builder, runs, arguments[1], at, vector.element))
            start = builder.mul(builder.zext(run, index), index(LANES // 16))
            at = builder.add(start, index(number * 16 * LANES))
            return builder.load(_vector_at(context, builder, table, arguments[0], at, vector), align=1)

        both = high = vector(None)
        for number in range(0, TERMS, 3):  # three distances of up to 4 still fit half a byte
            three = reduce(builder.add, map(term, range(TERMS)[number : number + 3]))
            both, high = builder.add(both, three), builder.add(high, builder.lshr(three, four))
        low = builder.sub(both, builder.shl(high, four))
        sums = builder.shuffle_vector(
            low, high, ir.VectorType(ir.IntType(32), 2 * LANES)(list(range(2 * LANES)))
        )
        most = _spread(builder, builder.trunc(arguments[3], vector.element), 2 * LANES)
        return builder.bitcast(builder.icmp_unsigned("<=", sums, most), ir.IntType(2 * LANES))

    if not table == runs == types.uint8[:, ::1]:
        return None
    return types.uint64(table, runs, types.intp, types.intp), generate


@intrinsic
def multiply_tile(typing_context: Any, a: Any, b: Any, out: Any, column: Any) -> Any:
    """`multiply_tile(a, b, out, column)`: the first TILE_ROWS of `out = a @ b`, in TILE_COLUMNS from there.

    All are contiguous, and `out` is int32. The others are int16, with the axis that is summed over in pairs:
    `a` is rows × pairs × 2, and `b` pairs × columns × 2.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32, left = ir.IntType(32), arguments[3]
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * TILE_COLUMNS) for bits in (16, 32))
        vector = ir.VectorType(int32, TILE_COLUMNS)
        # AVX2 adds the two products of a pair at once, which LLVM 11 does not find by itself.
        at_once = "+avx2" in context.codegen().magic_tuple()[2].split(",")
        arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3)]
        rows = [left.type(i) for i in range(TILE_ROWS)]

        def address(which: int, i: Any, j: Any, kind: Any) -> Any:
            array_type = signature.args[which]
            indices = [i, j, left.type(0)][: array_type.ndim]
            found = cgutils.get_item_pointer(context, builder, array_type, arrays[which], indices)
            return builder.bitcast(found, kind.as_pointer())

        def multiply(pairs: Any, others: Any) -> Any:
            if not at_once:
                return builder.mul(builder.sext(pairs, wide), builder.sext(others, wide))
            kind, name = ir.FunctionType(vector, [narrow, narrow]), "llvm.x86.avx2.pmadd.wd"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [pairs, others])

        sums = [cgutils.alloca_once_value(builder, (vector if at_once else wide)(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            factors = builder.load(address(1, loop.index, left, narrow), align=2)
            for i, total in zip(rows, sums, strict=True):
                pair = _spread(builder, builder.load(address(0, i, loop.index, int32), align=2), TILE_COLUMNS)
                products = multiply(builder.bitcast(pair, narrow), factors)
                builder.store(builder.add(builder.load(total), products), total)
        for i, total in zip(rows, map(builder.load, sums), strict=True):
            if not at_once:
                total = builder.add(*(_pick(builder, total, range(j, wide.count, 2)) for j in (0, 1)))
            builder.store(total, address(2, i, left, vector), align=4)
        return context.get_dummy_value()

    if (a, b, out) != (types.int16[:, :, ::1], types.int16[:, :, ::1], types.int32[:, ::1]):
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
