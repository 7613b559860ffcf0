// The C++ library and libcu++.

namespace std {
inline namespace __orders {
enum memory_order { memory_order_relaxed, memory_order_acquire, memory_order_release, memory_order_acq_rel, memory_order_seq_cst };
}
template <class T, T v> struct integral_constant { static constexpr T value = v; constexpr operator T() { return v; } };
template <bool v> using bool_constant = integral_constant<bool, v>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class A, class B> struct is_same : false_type {};
template <class A> struct is_same<A, A> : true_type {};
template <class T> using is_integral = bool_constant<__kind<T>() == 'i' || __kind<T>() == 'u'>;
template <class T> using is_unsigned = bool_constant<__kind<T>() == 'u'>;
template <class T> using is_signed = bool_constant<__kind<T>() == 'i' || __kind<T>() == 'f'>;
template <class T> using is_floating_point = bool_constant<__kind<T>() == 'f' && sizeof(T) != 2>;
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <class T> constexpr bool is_integral_v = is_integral<T>::value;
template <class T> constexpr bool is_unsigned_v = is_unsigned<T>::value;
template <class T> constexpr bool is_signed_v = is_signed<T>::value;
template <class T> constexpr bool is_floating_point_v = is_floating_point<T>::value;
template <bool c, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool c, class A, class B> using conditional_t = typename conditional<c, A, B>::type;
template <bool c, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool c, class T = void> using enable_if_t = typename enable_if<c, T>::type;
template <class T> using remove_cv_t = T;
template <class T> using remove_const_t = T;
template <class T> using remove_reference_t = T;
template <class T> using decay_t = T;
template <class T> struct numeric_limits {
  static constexpr bool has_infinity = __kind<T>() == 'f', is_integer = !has_infinity, is_signed = __kind<T>() != 'u';
  static constexpr T lowest() { return __limit<T, 0>(); }
  static constexpr T min() { return __limit<T, 1>(); }
  static constexpr T max() { return __limit<T, 2>(); }
  static constexpr T infinity() { return __limit<T, 3>(); }
  static constexpr T epsilon() { return __limit<T, 4>(); }
  static constexpr T quiet_NaN() { return NAN; }
};
template <class T, size_t n> struct array {
  T items[n];
  T& operator[](size_t i) { return items[i]; }
  T* data() { return items; }
  static constexpr size_t size() { return n; }
};
template <size_t n, size_t align> struct aligned_storage { struct type { alignas(align) char bytes[n]; }; };
template <class A, class B> struct pair { A first; B second; };
template <class A, class B> pair<A, B> make_pair(A a, B b) { return {a, b}; }
template <class T> void swap(T& a, T& b) { T first = a; a = b; b = first; }
template <class T> T& move(T& value) { return value; }
template <class T> T& forward(T& value) { return value; }
template <class To, class From> To bit_cast(From value) { return *(To*)&value; }
template <class T = void> using plus = __plus;
template <class T = void> using multiplies = __times;
template <class T = void> using bit_and = __and;
template <class T = void> using bit_or = __or;
template <class T = void> using bit_xor = __xor;
}

namespace cuda {
namespace std = ::std;
template <class T = void> using maximum = __larger;
template <class T = void> using minimum = __smaller;
enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block };
using namespace std::__orders;
template <class T, int scope = thread_scope_system> struct atomic_ref {
  T* p;
  atomic_ref(T& target) : p(&target) {}
  void publish(const int order) {
    if (order < memory_order_release) return;
    if (scope == thread_scope_block) __threadfence_block(); else __threadfence();
  }
  T load(int = memory_order_seq_cst) { return *(volatile T*)p; }
  void store(T value, int order = memory_order_seq_cst) { publish(order); atomicExch(p, value); }
  T fetch_add(T value, int order = memory_order_seq_cst) { publish(order); return atomicAdd(p, value); }
  T fetch_max(T value, int order = memory_order_seq_cst) { publish(order); return atomicMax(p, value); }
  T fetch_min(T value, int order = memory_order_seq_cst) { publish(order); return atomicMin(p, value); }
};
template <class A, class B> constexpr auto ceil_div(A a, B b) { return (a + b - 1) / b; }
}
namespace thrust { using namespace std; using namespace cuda; }
