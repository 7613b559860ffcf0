// What assembly.py rewrites inline PTX to. Its registers hold bits of no type.

template <class T, class From> T __as(From value) {
  if constexpr (sizeof(T) == sizeof(From)) return *(T*)&value; else return value;
}
template <class R, class T> void __put(R& target, T value) { target = __as<R>(value); }
template <class R, class T> void __split(R& low, R& high, T whole) { low = ((R*)&whole)[0]; high = ((R*)&whole)[1]; }
template <class R, class T> void __join(R& whole, T low, T high) { ((T*)&whole)[0] = low; ((T*)&whole)[1] = high; }

// `control` holds the bits of a lane that name its segment, and the last lane (for up, the first) that may be read.
unsigned __shfl_ptx(bool& inside, unsigned value, int source, int control, unsigned mask, const bool up) {
  const int segment = control >> 8 & 31, bound = __lane_id() & segment | control & 31 & ~segment;
  inside = up ? source >= bound : source <= bound;
  return __shfl_sync(mask, value, inside ? source : __lane_id());
}
unsigned __shfl_up_ptx(bool& p, unsigned v, int b, int c, unsigned m) { return __shfl_ptx(p, v, __lane_id() - (b & 31), c, m, true); }
unsigned __shfl_down_ptx(bool& p, unsigned v, int b, int c, unsigned m) { return __shfl_ptx(p, v, __lane_id() + (b & 31), c, m, false); }
unsigned __shfl_bfly_ptx(bool& p, unsigned v, int b, int c, unsigned m) { return __shfl_ptx(p, v, __lane_id() ^ (b & 31), c, m, false); }
unsigned __shfl_idx_ptx(bool& p, unsigned v, int b, int c, unsigned m) {
  return __shfl_ptx(p, v, __lane_id() & c >> 8 | b & 31 & ~(c >> 8), c, m, false);
}
