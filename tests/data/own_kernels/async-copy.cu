// A tile staged by an asynchronous copy.
__global__ void k(const float* x, float* y) {
  extern __shared__ float s[];
  tl::cp_async_gs<16>(s + threadIdx.x * 4, x + threadIdx.x * 4);
  tl::cp_async_commit();
  tl::cp_async_wait<0>();
  __syncthreads();
  float v = 0;
  for (int i = 0; i < 4; i++) v += s[i * 32 + threadIdx.x];
  v = tl::warp_reduce_sum(v);
  if (threadIdx.x == 0) *y = v;
}
