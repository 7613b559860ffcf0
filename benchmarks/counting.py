"""Counting the threads of a 1,024-thread layout: `cv.participants` against Z3's blocking-clause loop."""

import time

import z3

import coopviz as cv

GOAL = 100
THREAD, DOMAIN = "i % 32 * 32 + j // 4 % 32", {"i": 64, "j": 128}


def with_coopviz() -> int:
    return cv.participants(THREAD, DOMAIN).count


def with_blocking_clauses() -> int:
    """Ask for a thread, forbid it, and ask again until there is none."""
    i, j, thread = z3.Ints("i j thread")
    solver = z3.Solver()
    solver.add(i >= 0, i < DOMAIN["i"], j >= 0, j < DOMAIN["j"], thread == i % 32 * 32 + j / 4 % 32)
    count = 0
    while solver.check() == z3.sat:
        solver.add(thread != solver.model()[thread])
        count += 1
    return count


def best_seconds(count, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        assert count() == 1024
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    ours, theirs = best_seconds(with_coopviz, 20), best_seconds(with_blocking_clauses, 3)
    print("| Count of 1,024 threads | CPU time, best run |\n|---|---|")
    print(f"| cv.participants, from text | {ours * 1000:.1f} ms |")
    print(f"| Z3 {z3.get_version_string()}, blocking clauses | {theirs * 1000:,.0f} ms |")
    print(f"\n{theirs / ours:,.0f} times faster; the goal is {GOAL}")
