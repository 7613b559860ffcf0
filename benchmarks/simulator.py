"""The simulator's speed against nvcc's, and how its cost grows. Needs nvcc; times are CPU time."""

import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import coopviz as cv
from coopviz.simulator import syntax

KERNELS = Path(__file__).parent.parent / "tests/data/kernels"
TILE = """__global__ void row_sums(const float* x, float* y, int columns) {
  __shared__ float s[1024];
  const int t = threadIdx.x;
  float v = 0;
  for (int j = t % 8; j < columns; j += 8) v += x[t / 8 * columns + j];
  for (int d = 4; d > 0; d /= 2) v += __shfl_xor_sync(0xffffffff, v, d);
  s[t] = v;
  __syncthreads();
  if (t < 128) y[t] = s[t * 8];
}"""


def simulating(kernel, args):
    syntax.parse.cache_clear()
    start = time.process_time()
    trace = cv.simulate(kernel, args)
    seconds = time.process_time() - start
    assert trace.verdict != "unknown", trace
    return seconds


def compiling(path):
    with tempfile.TemporaryDirectory() as folder:
        before = os.times()
        subprocess.run(["nvcc", "-w", "-arch=sm_90", "-cubin", path, "-o", f"{folder}/kernel.cubin"], check=True)
        return sum(os.times()[2:4]) - sum(before[2:4])


def tile(columns):
    kernel = cv.Kernel(TILE, 1024, expect=cv.Expect("sum", (128, columns), 1))
    return min(simulating(kernel, {"columns": columns}) for _ in range(3))


def corpus_kernel(row):
    expect = cv.Expect(row["op"], row["input"]["shape"], row["axis"], input=row["input"]["name"])
    block = cv.Block(*row["block"], warp_size=row["warp_size"])
    launch = {key: row.get(key) for key in ("grid", "shared_bytes", "tilelang")}
    return simulating(cv.Kernel(KERNELS / row["file"], block, expect=expect, **launch), row["scalars"])


def main():
    small = tile(128)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    large = tile(1280)
    rows = [json.loads(line) for line in (KERNELS / "expected.jsonl").read_text(encoding="utf-8").splitlines()]
    ours = {row["file"]: corpus_kernel(row) for row in rows}
    # Only these compile without TileLang's or HIP's headers, which would make nvcc slower still.
    plain = [row["file"] for row in rows if not row.get("tilelang") and row["warp_size"] == 32]
    theirs = {name: compiling(KERNELS / name) for name in plain}
    median, nvcc = statistics.median(ours.values()), statistics.median(theirs.values())
    table = [
        (f"median of {len(ours)} corpus kernels, simulated", f"{median * 1e3:.0f} ms", ""),
        (f"median of {len(theirs)} of them, compiled by nvcc", f"{nvcc * 1e3:.0f} ms", ""),
        ("nvcc / simulator", f"{nvcc / median:.1f}", "at least 10"),
        ("128x128 tile on 1,024 threads", f"{small * 1e3:.0f} ms", "at most 1 s"),
        ("peak memory of the process by then", f"{megabytes:.0f} MB", "at most 300 MB"),
        ("128x1280 tile / 128x128 tile", f"{large / small:.1f}", "at most about 10"),
    ]
    for what, measured, goal in [("", "measured", "goal"), *table]:
        print(f"{what:<45}{measured:>10}   {goal}")


if __name__ == "__main__":
    main()
