// AMD's builtins. HIP's shuffles and votes are CUDA's without the mask.

constexpr int __builtin_amdgcn_wavefrontsize() { return warpSize; }
void __builtin_amdgcn_s_barrier() { __syncthreads(); }
void __builtin_amdgcn_wave_barrier() { __syncwarp(); }
unsigned __builtin_amdgcn_mbcnt_lo(unsigned mask, unsigned base) { return base + __popc(mask & __lanemask_lt()); }
unsigned __builtin_amdgcn_mbcnt_hi(unsigned mask, unsigned base) { return base + __popc(mask & __lanemask_lt() >> 32); }
int __builtin_amdgcn_ds_bpermute(int byte, int value) { return __shfl(value, byte / 4); }
int __builtin_amdgcn_readlane(int value, int lane) { return __shfl(value, lane); }
int __builtin_amdgcn_readfirstlane(int value) { return __shfl(value, __ffsll(__activemask()) - 1); }
