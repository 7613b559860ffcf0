"""Proofs for all sizes: `cv.prove` against Z3 on the claim as written. The goal for the first row is 2 s."""

import time

import z3

import coopviz as cv

LIMIT = 10  # seconds, for each
DOMAIN = {"n": range(1, 4097), "i": 64, "j": "n"}

# A thread and a slot of the fused index x = i*n + j, from a vector width and a thread count.
PARTITIONS = [(4, 128), (8, 256), (3, 96)]


def with_coopviz(width: int, threads: int) -> str:
    x = "(i*n + j)"
    exprs = [f"{x} // {width} % {threads}", f"{x} // {width * threads} * {width} + {x} % {width}"]
    return cv.prove(cv.Injective(exprs, ["i", "j"]), DOMAIN, timeout=LIMIT).verdict


def with_z3_alone(width: int, threads: int) -> str:
    n, i, j, i2, j2 = z3.Ints("n i j i2 j2")
    solver = z3.Solver()
    solver.set(timeout=LIMIT * 1000)
    solver.add(n >= 1, n <= 4096, z3.Or(i != i2, j != j2))
    registers = []
    for row, column in ((i, j), (i2, j2)):
        solver.add(row >= 0, row < 64, column >= 0, column < n)
        x = row * n + column
        registers.append((x / width % threads, x / (width * threads) * width + x % width))
    solver.add(*(a == b for a, b in zip(*registers, strict=True)))
    return {"unsat": "ok", "sat": "faulty", "unknown": "unknown"}[str(solver.check())]


def timed(prove, *partition: int) -> str:
    start = time.perf_counter()
    verdict = prove(*partition)
    return f"{verdict} in {time.perf_counter() - start:.2f} s"


if __name__ == "__main__":
    print(f"| Injective for all n up to 4096 | cv.prove | Z3 {z3.get_version_string()} alone |\n|---|---|---|")
    for place, (width, threads) in enumerate(PARTITIONS):
        label = f"width {width}, {threads} threads" + " (includes loading SymPy)" * (place == 0)
        print(f"| {label} | {timed(with_coopviz, width, threads)} | {timed(with_z3_alone, width, threads)} |")
