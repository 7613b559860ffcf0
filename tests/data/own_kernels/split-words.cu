// A 64-bit value shuffled in halves.
__global__ void k(const long long* x, long long* y) {
  long long v = x[threadIdx.x];
  for (int d = 16; d; d /= 2) {
    unsigned lo, hi;
    asm volatile("mov.b64 {%0,%1}, %2;" : "=r"(lo), "=r"(hi) : "l"(v));
    lo = __shfl_down_sync(~0u, lo, d);
    hi = __shfl_down_sync(~0u, hi, d);
    v += (long long)(((unsigned long long)hi << 32) | lo);
  }
  if (threadIdx.x == 0) *y = v;
}
