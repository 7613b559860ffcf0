// Groups of lanes that are not adjacent.
namespace cg = cooperative_groups;
__global__ void k(const int* x, int* y) {
  auto w = cg::tiled_partition<32>(cg::this_thread_block());
  auto g = cg::labeled_partition(w, threadIdx.x % 4);
  int v = cg::reduce(g, x[threadIdx.x], cg::plus<int>());
  if (g.thread_rank() == 0) y[threadIdx.x % 4] = v;
}
