// Restates the fault of https://github.com/ggml-org/llama.cpp/pull/5853
#define WARP_SIZE 32

static __device__ __forceinline__ float lanes_sum(float x) {
#pragma unroll
    for (int m = WARP_SIZE/2; m > 0; m >>= 1) {
        x += __shfl_xor_sync(0xffffffff, x, m, WARP_SIZE);
    }
    return x;
}

static __device__ float all_sum(float x, float * buf) {
    const int wid = threadIdx.x / WARP_SIZE;
    const int lid = threadIdx.x % WARP_SIZE;
    x = lanes_sum(x);
    if (wid == 0) buf[lid] = 0.0f;
    __syncthreads();
    if (lid == 0) buf[wid] = x;
    __syncthreads();
    return lanes_sum(buf[lid]);
}

__global__ void two_sums_f32(const float * x, float * dst, const int ncols) {
    __shared__ float buf[WARP_SIZE];
    const float a = all_sum(x[threadIdx.x], buf);
    const float b = all_sum(x[ncols + threadIdx.x], buf);
    if (threadIdx.x != 0) {
        return;
    }
    dst[0] = a;
    dst[1] = b;
}
