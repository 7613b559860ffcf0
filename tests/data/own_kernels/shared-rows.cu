// TileLang's reduction of a shared tile.
__global__ void k(const float* x, float* y) {
  extern __shared__ float s[];
  for (int i = threadIdx.x; i < 160; i += 128) s[i] = x[i];
  __syncthreads();
  tl::SharedReduceWarp<tl::SumOp, 128, 0, 0>::run(s, s + 160, 4, 40, 1, 0.0f);
  __syncthreads();
  if (threadIdx.x < 4) y[threadIdx.x] = s[160 + threadIdx.x];
}
