// Rows of 26 threads straddle the warps.
extern "C" __global__ void k(float* __restrict__ x, float* __restrict__ y) {
  __shared__ float red_buf0[104];
  __syncthreads();
#define R ((volatile float*)red_buf0)
#define I ((((int)threadIdx.y) * 26) + ((int)threadIdx.x))
  R[I] = x[I];
  __syncthreads();
  if (((int)threadIdx.x) < 10) {
    R[I] = (R[I] + R[(I + 16)]);
  }
  __syncthreads();
  for (int d = 8; d; d /= 2) {
    float w;
    if (threadIdx.x < d) w = R[I] + R[I + d];
    __syncthreads();
    if (threadIdx.x < d) R[I] = w;
    __syncthreads();
  }
  y[((int)threadIdx.y)] = R[(((int)threadIdx.y) * 26)];
}
