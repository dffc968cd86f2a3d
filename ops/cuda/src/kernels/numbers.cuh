// Arithmetic with the CPU's rules, for every kernel. There are no headers, since NVRTC comes without them.
//
// Defined before this: `T`, the type to compute in; `Index` and its unsigned twin `Count`; and `THREADS`.

typedef long long Whole;
typedef unsigned long long Bits;

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define UNROLLED _Pragma("unroll")

// Has each thread take one item, and more if the grid is too small.
#define FOR_EACH(item, count)                                                        \
  for (Count item = Count(blockIdx.x) * THREADS + threadIdx.x; item < Count(count); \
       item += Count(gridDim.x) * THREADS)

// An argument that takes eight bytes, as all do.
template <class N> struct alignas(8) Constant {
  N value;
};

struct Half {
  unsigned short bits;
};

#ifdef __CUDA_ARCH__
DEVICE float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

DEVICE unsigned short to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

template <class N> DEVICE N widen(N value) { return value; }
DEVICE float widen(Half value) { return from_half(value.bits); }

template <class N, class V> DEVICE void put(N& place, V value) { place = N(value); }
template <class V> DEVICE void put(Half& place, V value) { place.bits = to_half(float(value)); }

DEVICE float rounded_to_half(float value) { return from_half(to_half(value)); }

template <class N> constexpr bool IS_FLOAT = N(0.5) != N(0);

template <class N> DEVICE N highest() {
  if constexpr (IS_FLOAT<N>) return __int_as_float(0x7f800000);
  else if constexpr (sizeof(N) == 1 && N(255) == 255) return 255;
  else return N(~Bits(0) >> (65 - 8 * sizeof(N)));
}

template <class N> DEVICE N greatest() { return sizeof(N) == 4 ? N(0x1.fffffep127) : N(0x1.fffffffffffffp1023); }

// What values are multiplied by when their squares overflow.
template <class N> DEVICE N shrink() { return sizeof(N) == 4 ? N(0x1p-72) : N(0x1p-576); }

template <class N> DEVICE N lowest() {
  if constexpr (IS_FLOAT<N>) return -highest<N>();
  else return N(~highest<N>());
}

// Cuts towards zero. What is out of range takes the nearest end, and a NaN gives zero.
template <class N> DEVICE Whole whole(N value) {
  if constexpr (IS_FLOAT<N>) {
    const N end = N(9223372036854775808.0);
    if (!(value > -end && value < end)) return value != value ? 0 : value > 0 ? highest<Whole>() : lowest<Whole>();
  }
  return Whole(value);
}

// A value that a narrow integer type cannot hold wraps around.
template <class To, class From> DEVICE To convert(From value) {
  if constexpr (IS_FLOAT<To>) return To(value);
  else return To(whole(value));
}

// Integers wrap around, and their division by zero gives zero.
template <class N> DEVICE N plus(N a, N b) {
  if constexpr (IS_FLOAT<N>) return a + b;
  else return N(Bits(a) + Bits(b));
}

template <class N> DEVICE N minus(N a, N b) {
  if constexpr (IS_FLOAT<N>) return a - b;
  else return N(Bits(a) - Bits(b));
}

template <class N> DEVICE N times(N a, N b) {
  if constexpr (IS_FLOAT<N>) return a * b;
  else return N(Bits(a) * Bits(b));
}

template <class N> DEVICE N over(N a, N b) {
  if constexpr (IS_FLOAT<N>) return a / b;
  else return b == 0 ? N(0) : Whole(b) == -1 ? minus(N(0), a) : N(a / b);
}

// A NaN in `value` stays.
template <class N> DEVICE N at_least(N value, N bound) { return bound > value ? bound : value; }
template <class N> DEVICE N at_most(N value, N bound) { return bound < value ? bound : value; }
template <class N> DEVICE N within(N value, N low, N high) { return at_most(at_least(value, low), high); }

// A NaN if either is one.
template <class N> DEVICE N larger(N a, N b) { return a >= b || a != a ? a : b; }
template <class N> DEVICE N smaller(N a, N b) { return a <= b || a != a ? a : b; }

template <class N> DEVICE N sign(N value) { return value != value ? value : N((value > 0) - (Whole(0) > value)); }

// The remainder that has the sign of `b`.
template <class N> DEVICE N modulo(N a, N b) {
  N rest;
  if constexpr (IS_FLOAT<N>) rest = fmod(a, b);
  else rest = minus(a, times(over(a, b), b));
  return b == 0 ? N(0) : rest != 0 && (rest > 0) != (b > 0) ? plus(rest, b) : rest;
}

template <class N> DEVICE N power(N base, N exponent) {
  if constexpr (IS_FLOAT<N>) {
    return pow(base, exponent);
  } else {
    const bool inverse = Whole(exponent) < 0;
    N result = 1, factor = inverse ? over(N(1), base) : base;
    for (Bits bits = inverse ? -Bits(exponent) : Bits(exponent); bits > 0; bits >>= 1) {
      if (bits & 1) result = times(result, factor);
      factor = times(factor, factor);
    }
    return result;
  }
}

template <class N> DEVICE N hypotenuse(N a, N b) {
  if constexpr (IS_FLOAT<N>) return hypot(a, b);
  else return N(at_most(whole(hypot(double(a), double(b))), Whole(highest<N>())));
}

template <class N> DEVICE N sigmoid(N x) {
  const N small = exp(-fabs(x));
  return (x < 0 ? small : N(1)) / (1 + small);
}

template <class N> DEVICE N normal_distribution(N x) { return N(0.5) * (1 + erf(x * N(0.7071067811865476))); }

// Fails the work. The first bytes of a place that holds no report are those of a NaN that is never written.
DEVICE void report(double* fault, double value) { *fault = value != value ? __int_as_float(0x7fc00000) : value; }
