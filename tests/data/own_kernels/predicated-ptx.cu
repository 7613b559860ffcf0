// A shuffle whose predicate guards the addition.
template <int W>
__device__ __forceinline__ float step(float in, int last, int off, unsigned mask) {
  float out;
  int c = last | ((32 - W) << 8);
  asm volatile(
      "{ .reg .f32 r0; .reg .pred p; shfl.sync.down.b32 r0|p, %1, %2, %3, %5; @p add.f32 r0, r0, %4; @!p mov.f32 r0, %4; mov.f32 %0, r0; }"
      : "=f"(out)
      : "f"(in), "r"(off), "r"(c), "f"(in), "r"(mask));
  return out;
}
__global__ void k(const float* x, float* y) {
  float v = x[threadIdx.x];
  unsigned m = 0xffu << (threadIdx.x & 24);
  for (int s = 0; s < 3; s++) v = step<8>(v, 7, 1 << s, m);
  if (threadIdx.x % 8 == 0) y[threadIdx.x / 8] = v;
}
