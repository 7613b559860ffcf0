// Four bytes are taken out of a word, as TileLang does.
__global__ void k(const signed char* x, int* y) {
  int w = ((const int*)x)[threadIdx.x];
  *y = __reduce_add_sync(~0u, (char)(w >> 0) + (char)(w >> 8) + (char)(w >> 16) + (w >> 24));
}
