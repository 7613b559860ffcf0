// Column sums by TileLang's atomics.
__global__ void k(const float* x, float* y) {
  float a[2];
  *(float2*)(a + 0) = *(float2*)(x + blockIdx.x * 128 + threadIdx.x * 2);
  AtomicAddx2((&(y[threadIdx.x * 2])), (&(a[0])));
}
