// Two faults: four warps make a count of 128, and the partner is found from the column, since the row starts at 32.
__global__ void reduce(const float* x, float* y) {
  __shared__ float exchange[128];
  const int t = threadIdx.x, row = t / 128, col = t % 128 - 32;
  if (col >= 0 && col < 64) {
    float v = x[row * 64 + col];
    exchange[row * 64 + col] = v;
    asm volatile("bar.sync 1, 128;" ::: "memory");
    v += exchange[row * 64 + (col ^ 32)];
    for (int d = 16; d > 0; d /= 2) v += __shfl_xor_sync(0xffffffff, v, d);
    if (col == 0) y[row] = v;
  }
}
