// TileLang 0.1.7's named barriers, in the consumer warps only.
extern "C" __global__ void __launch_bounds__(384, 1) k(float* __restrict__ x, float* __restrict__ y) {
  extern __shared__ __align__(1024) uchar buf_dyn_shmem[];
  float s[1];
  if (128 <= ((int)threadIdx.x)) {
    tl::warpgroup_reg_alloc<240>();
    s[0] = x[((int)threadIdx.x) - 128];
    s[0] = tl::AllReduce<tl::SumOp, 256, 1, 128, 256>::run_hopper(s[0], (&(((float*)buf_dyn_shmem)[0])));
    if (((int)threadIdx.x) == 128) y[0] = s[0];
  } else {
    tl::warpgroup_reg_dealloc<24>();
  }
}
