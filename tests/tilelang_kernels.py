"""TileLang kernels in many styles, for the audit's tests. Import it only where TileLang is installed."""

import tilelang
import tilelang.language as T


def plain(M=4, N=128, threads=128, op="sum", axis=1, dtype="float32", result=None, rows=None, scope="local.fragment"):
    result, rows = result or dtype, rows or M
    kept = (N, rows)[axis]

    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor(((N, M)[axis],), result)):
        with T.Kernel(T.ceildiv(M, rows), threads=threads) as block:
            x = T.alloc_fragment((rows, N), dtype, scope=scope)
            y = T.alloc_fragment((kept,), result, scope=scope)
            T.copy(X[block * rows, 0], x)
            T.reduce(x, y, op, axis, True)
            T.copy(y, Y[block * kept])

    return main


def chunked(N=512, op="sum", start=0, chunks=None, stages=0):
    chunks = chunks or -(-N // 256)

    @T.prim_func
    def main(X: T.Tensor((6, N), "float16"), Y: T.Tensor((6,), "float32")):
        with T.Kernel(3, threads=128) as block:
            staged = T.alloc_shared((2, 256), "float16")
            x = T.alloc_fragment((2, 256), "float32")
            y = T.alloc_fragment((2,), "float32")
            T.fill(y, start)
            for k in T.Pipelined(chunks, num_stages=stages):
                T.copy(X[block * 2, k * 256], staged)
                T.copy(staged, x)
                T.reduce(x, y, op, 1, False)
            T.copy(y, Y[block * 2])

    return main


def two_axes(first="abssum", second="sum"):
    @T.prim_func
    def main(X: T.Tensor((2, 8, 64), "float32"), Y: T.Tensor((2, 1), "float32")):
        with T.Kernel(1, 2, threads=128) as (_, block):
            x = T.alloc_fragment((8, 64), "float32")
            rows = T.alloc_fragment((8,), "float32")
            total = T.alloc_fragment((1,), "float32")
            T.copy(X[block, :, :], x)
            T.reduce(x, rows, first, 1, True)
            T.reduce(rows, total, second, 0, True)
            Y[block, 0] = total[0]

    return main


def accumulated(reverse=False):
    @T.prim_func
    def main(X: T.Tensor((1024,), "int32"), Y: T.Tensor((4,), "int32")):
        with T.Kernel(4, threads=64) as block:
            x = T.alloc_fragment((64,), "int32")
            y = T.alloc_fragment((1,), "int32")
            T.clear(x)
            for k in T.serial(4):
                for i in T.Parallel(64):
                    x[i] += X[block * 256 + k * 64 + i]
            T.reduce_sum(x, y, dim=0)
            T.copy(y, Y[3 - block if reverse else block])

    return main


def sliced(rows=4, columns=64):
    @T.prim_func
    def main(X: T.Tensor((4, 64), "float32"), Y: T.Tensor((4,), "float32")):
        with T.Kernel(1, threads=64):
            x = T.alloc_fragment((4, 64), "float32")
            y = T.alloc_fragment((4,), "float32")
            T.copy(X, x)
            T.clear(y)
            T.reduce_sum(x[0:rows, 0:columns], y[0:rows], dim=1)
            T.copy(y, Y)

    return main


def reducer(start=None):
    @T.prim_func
    def main(X: T.Tensor((4, 256), "float32"), Y: T.Tensor((4,), "float32")):
        with T.Kernel(1, threads=128):
            partial = T.alloc_reducer((4,), "float32", op="max")
            y = T.alloc_fragment((4,), "float32")
            T.reducer_init(partial, start)
            for i, j in T.Parallel(4, 256):
                T.reducer_update(partial[i], X[i, j])
            T.finalize_reducer(partial, y)
            T.copy(y, Y)

    return main


@tilelang.jit(out_idx=[-1])
def softmax(M, N, threads=128):
    @T.prim_func
    def main(X: T.Tensor((M, N), "float16"), Y: T.Tensor((M, N), "float16")):
        with T.Kernel(1, threads=threads):
            x = T.alloc_fragment((M, N), "float32")
            top = T.alloc_fragment((M,), "float32")
            total = T.alloc_fragment((M,), "float32")
            T.copy(X, x)
            T.reduce_max(x, top, dim=1)
            for i, j in T.Parallel(M, N):
                x[i, j] = T.exp(x[i, j] - top[i])
            T.reduce_sum(x, total, dim=1)
            for i, j in T.Parallel(M, N):
                Y[i, j] = x[i, j] / total[i]

    return main


@tilelang.jit
def eager(X, rows: int = 2):
    M, N = T.dynamic("M"), T.const("N")
    X: T.Tensor[[M, N], T.float32]
    Y = T.empty([M], T.float32)
    with T.Kernel(T.ceildiv(M, rows), threads=128) as block:
        x = T.alloc_fragment((rows, N), "float32")
        y = T.alloc_fragment((rows,), "float32")
        T.copy(X[block * rows, 0], x)
        T.reduce_min(x, y, dim=1)
        T.copy(y, Y[block * rows])
    return Y


@tilelang.jit(pass_configs={"tl.disable_warp_specialized": True})
def without_warp_groups():
    return chunked(stages=2)


@T.prim_func
def gemm_max(A: T.Tensor((64, 32), "float16"), B: T.Tensor((32, 64), "float16"), Y: T.Tensor((64,), "float32")):
    with T.Kernel(1, threads=256):
        a = T.alloc_shared((64, 32), "float16")
        b = T.alloc_shared((32, 64), "float16")
        c = T.alloc_fragment((64, 64), "float32")
        top = T.alloc_fragment((64,), "float32")
        T.copy(A, a)
        T.copy(B, b)
        T.clear(c)
        T.gemm(a, b, c, policy=T.GemmWarpPolicy.FullCol)
        T.reduce_max(c, top, dim=1)
        T.copy(top, Y)


@T.prim_func
def two_launches(X: T.Tensor((64, 32), "float32"), Z: T.Tensor((64,), "float32"), Y: T.Tensor((1,), "float32")):
    with T.Kernel(64, threads=32) as block:
        x = T.alloc_fragment((32,), "float32")
        z = T.alloc_fragment((1,), "float32")
        T.copy(X[block, :], x)
        T.reduce_max(x, z, dim=0)
        T.copy(z, Z[block])
    with T.Kernel(1, threads=64):
        x = T.alloc_fragment((64,), "float32")
        y = T.alloc_fragment((1,), "float32")
        T.copy(Z, x)
        T.reduce_sum(x, y, dim=0)
        T.copy(y, Y)


@T.prim_func
def scatter(X: T.Tensor((4, 64), "float32"), Where: T.Tensor((4,), "int32"), Y: T.Tensor((8,), "float32")):
    with T.Kernel(4, threads=64) as block:
        x = T.alloc_fragment((64,), "float32")
        y = T.alloc_fragment((1,), "float32")
        T.copy(X[block, :], x)
        T.reduce_sum(x, y, dim=0)
        Y[Where[block]] = y[0]


@T.prim_func
def clash(X: T.Tensor((8, 32), "float32"), Y: T.Tensor((8, 32), "float32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_fragment((8, 32), "float32")
        b = T.alloc_fragment((8, 32), "float32")
        T.annotate_layout({a: T.Fragment((8, 32), forward_fn=lambda i, j: (j, i))})
        T.annotate_layout({b: T.Fragment((8, 32), forward_fn=lambda i, j: (i * 4 + j // 8, j % 8))})
        T.copy(X, a)
        for i, j in T.Parallel(8, 32):
            b[i, j] = a[i, j]
        T.copy(b, Y)
