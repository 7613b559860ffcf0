"""Audits a grid of TileLang reductions, and compares each verdict with a second reading of the emitted code.

The second reading uses nothing of coopviz. It keeps only the kernel's loops and conditions, has the C compiler run
them for every thread, and counts who reaches each AllReduce, so it sees barrier faults only. Needs TileLang and `cc`,
and no GPU. The exit status is 1 if the two readings disagree.
"""

import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import tilelang
import tilelang.language as T

import coopviz as cv

ROWS = (1, 2, 3, 4, 6, 8, 16, 64)
COLUMNS = (16, 64, 128, 256, 1024)
THREADS = (32, 128, 256, 384, 512, 1024)
OPS = ("sum", "max", "absmax", "min", "abssum")


def reduction(rows, columns, threads, axis, dtype, op):
    outputs = (columns, rows)[axis]

    @T.prim_func
    def main(X: T.Tensor((rows, columns), dtype), Y: T.Tensor((outputs,), dtype)):
        with T.Kernel(1, threads=threads):
            src = T.alloc_fragment((rows, columns), dtype)
            dst = T.alloc_fragment((outputs,), dtype)
            T.copy(X, src)
            T.reduce(src, dst, op, axis, True)
            T.copy(dst, Y)

    return main


def cases():
    """Every shape, block and axis, once with 4-byte and once with 2-byte elements. Operators take turns."""
    for n, point in enumerate(itertools.product(ROWS, COLUMNS, THREADS, (0, 1))):
        for dtype in (("float32", "float16"), ("int32", "bfloat16"))[n // 2 % 2]:
            yield *point, dtype, OPS[n % len(OPS)]


def arrivals(source, threads):
    """For each AllReduce and each iteration of the loops around it: its text, and the threads that reach it."""
    lines = source[source.rindex("__global__") :].splitlines()[1:]
    skeleton, loops = [], {}
    for number, line in enumerate(lines):
        depth, code = len(line) - len(line.lstrip()), line.strip().replace("threadIdx.x", "thread")
        loops = {outer: name for outer, name in loops.items() if outer < depth or not code}
        if loop := re.match(r"for \(int (\w+)", code):
            loops[depth] = loop[1]
        if "AllReduce" in code:
            values = ["thread", str(number), *loops.values()]
            skeleton.append(f'printf("{"%d " * len(values)}\\n", {", ".join(values)});')
        elif code.endswith("{") or code == "}":
            skeleton.append(code)
    program = "#include <stdio.h>\nvoid kernel(int thread) {\n" + "\n".join(skeleton)
    program += f"\nint main() {{ for (int thread = 0; thread < {threads}; ++thread) kernel(thread); }}"
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder) / "skeleton"
        subprocess.run(["cc", "-x", "c", "-o", binary, "-"], input=program, text=True, check=True)
        printed = subprocess.run([binary], capture_output=True, text=True, check=True).stdout
    found = defaultdict(set)
    for thread, *place in (map(int, line.split()) for line in printed.splitlines()):
        found[tuple(place)].add(thread)
    return [(lines[place[0]], who) for place, who in found.items()]


def second_reading(source, threads):
    """What is wrong, if the warps that reach a barrier do not add up to its count."""
    for line, who in arrivals(source, threads) if "AllReduce" in source else ():
        width, barrier = map(int, re.search(r", (\d+), \d+, \d+, tl::NamedBarrier<(\d+)>", line).groups())
        if width > 32 and 32 * len({thread // 32 for thread in who}) != barrier:
            return f"the barrier counts {barrier}, and {len(who)} threads come"
    return None


def main():
    tally, started = Counter(), time.process_time()
    for case in cases():
        result = cv.audit(reduction(*case))
        tally["rejected" if result.error else result.verdict] += 1
        if result.error:
            continue
        codes = sorted({finding.code for finding in result.findings if finding.severity != "note"})
        fault = second_reading(result.kernel.source, case[2])
        tally["confirmed"] += bool(fault) and "barrier" in codes
        tally["disputed"] += "barrier" not in codes if fault else result.verdict == "faulty"
        tally["with an expect"] += result.kernel.expect is not None
        if fault or result.verdict != "ok":
            print(*case, f"{result.verdict} ({', '.join(codes)}); second reading: {fault or 'no fault'}", flush=True)
    compiled = tally["ok"] + tally["faulty"] + tally["unknown"]
    print(f"\nTileLang {tilelang.__version__}, sm_90, {time.process_time() - started:.0f} s of CPU")
    for name in ("ok", "faulty", "confirmed", "disputed", "unknown", "with an expect"):
        print(f"{name:>16} {tally[name]:5} {tally[name] / compiled:7.1%} of the {compiled} that compile")
    print(f"{'rejected':>16} {tally['rejected']:5} by TileLang")
    return int(tally["disputed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
