"""Reading takes linear time: logs of 5 MB and of 50 MB, and the ratio of their times, which should be near 10.

Run with `python benchmarks/reading.py`.
"""

import contextlib
import time
from pathlib import Path

import coopviz as cv
from coopviz.readers.parse import read_all

DATA = Path(__file__).parent.parent / "tests" / "data"
FRAGMENT = (
    "Fragment((64, 64) -> (32,), replicate: 1, thread: 128, forward_thread: _i // 16 * 32 + _i % 8 * 4 + _j % 8 // 2, "
    "forward_index: (_j // 8 * 4 + _i % 16 // 8 * 2 + _j % 2,), thread_range: I.Range(0, 128))"
)
NOISE = (
    "2026-05-29 16:54:37  [TileLang:tilelang.jit.kernel:INFO] (kernel.py:133): begins to compile kernel `main`\n"
    '  File "<unknown>", line 0, in tvm::tl::Fragment::Fragment(tvm::ffi::Array<tvm::PrimExpr, void>, tvm::PrimExpr)\n'
)
LOGS = {
    "a build log with a few layouts": NOISE * 200 + f" current layout: {FRAGMENT}\n",
    "a TileLang layout on every line": f"[rank0]: acc: {FRAGMENT}\n",
    "one TTGIR dump after another": (DATA / "triton/dumps/attention_sm90.ttgir").read_text(),
    "CuTe printouts": (DATA / "cute/printouts.txt").read_text(),
    "brackets that never close": "Fragment((8,) -> (1,), " + "(" * 500 + "#ttg.slice<{" * 50,
}


def seconds(piece, megabytes):
    text = piece * (megabytes * 10**6 // len(piece))
    start = time.process_time()
    with contextlib.suppress(cv.InputError):
        read_all(text)
    return time.process_time() - start


def main():
    cv.parse(FRAGMENT)  # loads SymPy
    print("| Log | 5 MB, CPU s | 50 MB, CPU s | Ratio |\n|---|---|---|---|")
    for name, piece in LOGS.items():
        small, large = seconds(piece, 5), seconds(piece, 50)
        print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
