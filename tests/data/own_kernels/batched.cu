// Two reductions in one call.
extern "C" __global__ void k(const half_t* __restrict__ x, half_t* __restrict__ y) {
  extern __shared__ __align__(1024) half_t workspace[];
  half_t m[2];
  for (int i = 0; i < 2; ++i) {
    m[i] = -std::numeric_limits<half_t>::infinity();
    m[i] = cutlass::fast_max(m[i], x[i * 128 + ((int)threadIdx.x)]);
  }
  tl::AllReduce<tl::MaxOp, 128, 1, 0, tl::NamedBarrier<128>, 2, 128>::run_batch(m, (&(workspace[0])));
  if (((int)threadIdx.x) == 0) *(uint1*)(y + 0) = *(uint1*)(m + 0);
}
