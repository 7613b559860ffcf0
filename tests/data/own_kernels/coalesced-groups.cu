// Each arm of a branch reduces on its own.
namespace cg = cooperative_groups;
__global__ void k(const int* x, int* y) {
  int v = x[threadIdx.x];
  if (threadIdx.x & 1) {
    cg::coalesced_group g = cg::coalesced_threads();
    v = cg::reduce(g, v, cg::plus<int>());
    if (g.thread_rank() == 0) atomicAdd(y + 1, v);
  } else {
    auto g = cg::coalesced_threads();
    cuda::atomic_ref<int, cuda::thread_scope_device> a{*y};
    cg::reduce_update_async(g, a, v, cg::plus<int>());
  }
}
