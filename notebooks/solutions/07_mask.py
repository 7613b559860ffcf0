# The shift is the first lane of the tile: the linear rank modulo the warp size, rounded down.
answer = (
    "((1ull << size) - 1) << "
    "((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize / size * size)"
)
