// A butterfly by AMD's permute.
__global__ void k(const float* x, float* y) {
  float v = x[threadIdx.x];
  unsigned lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0u));
  for (int o = 32; o; o >>= 1) v += __int_as_float(__builtin_amdgcn_ds_bpermute((lane ^ o) << 2, __float_as_int(v)));
  y[0] = __int_as_float(__builtin_amdgcn_readfirstlane(__float_as_int(v)));
}
