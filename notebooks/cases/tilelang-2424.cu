// What TileLang 0.1.12 emitted, without its includes: https://github.com/tile-ai/tilelang/pull/2424
extern "C" __global__ void __launch_bounds__(128, 1) main_kernel(const float* __restrict__ X, float* __restrict__ Y) {
  float x3[3];
  float y[3];
  #pragma unroll
  for (int i = 0; i < 3; ++i) {
    x3[i] = X[((i * 128) + ((int)threadIdx.x))];
  }
  #pragma unroll
  for (int i_1 = 0; i_1 < 3; ++i_1) {
    y[i_1] = 0x0p+0f/*0.000000e+00*/;
    #pragma unroll
    for (int rv = 0; rv < 32; ++rv) {
      y[i_1] = (y[i_1] + x3[i_1]);
    }
    y[i_1] = tl::AllReduce<tl::SumOp, 32, 1, 0, tl::NamedBarrier<128>>::run(y[i_1]);
  }
  if ((((int)threadIdx.x) % 32) == 0) {
    #pragma unroll
    for (int i_2 = 0; i_2 < 3; ++i_2) {
      Y[((i_2 * 4) + (((int)threadIdx.x) >> 5))] = y[i_2];
    }
  }
}
