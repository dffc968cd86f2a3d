// What elements can be merged into. Each kind has `none()`, `of(...)` for one element, and `with(other)`.

template <class N> struct Sum {
  N value;
  static DEVICE Sum none() { return {0}; }
  static DEVICE Sum of(N value) { return {value}; }
  DEVICE Sum with(Sum other) const { return {plus(value, other.value)}; }
};

template <class N> struct Product {
  N value;
  static DEVICE Product none() { return {1}; }
  static DEVICE Product of(N value) { return {value}; }
  DEVICE Product with(Product other) const { return {times(value, other.value)}; }
};

template <class N> struct Highest {
  N value;
  static DEVICE Highest none() { return {lowest<N>()}; }
  static DEVICE Highest of(N value) { return {value}; }
  DEVICE Highest with(Highest other) const { return {larger(value, other.value)}; }
};

template <class N> struct Lowest {
  N value;
  static DEVICE Lowest none() { return {highest<N>()}; }
  static DEVICE Lowest of(N value) { return {value}; }
  DEVICE Lowest with(Lowest other) const { return {smaller(value, other.value)}; }
};

template <class N> struct Squares {
  N first, second;
  static DEVICE Squares none() { return {0, 0}; }
  static DEVICE Squares of(N first, N second) { return {first * first, second * second}; }
  DEVICE Squares with(Squares other) const { return {first + other.first, second + other.second}; }
};

// The sum of some values, and that of each times its weight.
template <class N> struct Weighted {
  N plain, weighted;
  static DEVICE Weighted none() { return {0, 0}; }
  static DEVICE Weighted of(N value, N weight) { return {value, value * weight}; }
  DEVICE Weighted with(Weighted other) const { return {plain + other.plain, weighted + other.weighted}; }
};

// A sum of squares, and the same of shrunk values, which takes its place if it overflows.
template <class N> struct Length {
  N plain, shrunk;
  static DEVICE Length none() { return {0, 0}; }
  static DEVICE Length of(N value) { return {value * value, (value * shrink<N>()) * (value * shrink<N>())}; }
  DEVICE Length with(Length other) const { return {plain + other.plain, shrunk + other.shrunk}; }
  DEVICE N scale() const { return plain < highest<N>() ? N(1) : shrink<N>(); }
  // The root of the mean and `eps`, times `scale()`.
  DEVICE N scaled_root(N count, N eps) const { return sqrt(scale() == 1 ? plain / count + eps : shrunk / count); }
};

// Sums the squared distances from a running mean, which stays accurate when the mean is far from zero.
template <class N> struct Moments {
  N count, mean;
  Length<N> squares;
  static DEVICE Moments none() { return {0, 0, Length<N>::none()}; }
  static DEVICE Moments of(N value) { return {1, value, Length<N>::none()}; }
  DEVICE N deviation(N eps) const { return squares.scaled_root(count, eps) / squares.scale(); }
  DEVICE N variance() const { return squares.scale() == 1 ? squares.plain / count : deviation(0) * deviation(0); }

  // Half of a distance cannot overflow.
  DEVICE Moments with(Moments other) const {
    if (count == 0) return other;
    if (other.count == 0) return *this;
    const N both = count + other.count, share = other.count / both, half = other.mean / 2 - mean / 2;
    const Length<N> gap = Length<N>::of(half);
    const N weight = 4 * share * count;
    const Length<N> between = {gap.plain * weight, gap.shrunk * weight};
    return {both, (mean / 2 + half * share) * 2, squares.with(other.squares).with(between)};
  }
};

// A sum of exponentials, in units of the largest one.
template <class N> struct Exponentials {
  N peak, sum;
  static DEVICE Exponentials none() { return {lowest<N>(), 0}; }
  static DEVICE Exponentials of(N value, bool counts) { return counts ? Exponentials{value, 1} : none(); }

  DEVICE Exponentials with(Exponentials other) const {
    const Exponentials high = other.peak > peak ? other : *this, low = other.peak > peak ? *this : other;
    return {high.peak, high.sum + low.sum * (low.peak == high.peak ? N(1) : exp(low.peak - high.peak))};
  }
};

// The first extreme or the first NaN, and its place.
template <class N, bool LOW> struct First {
  N value;
  Whole index;
  static DEVICE First none() { return {LOW ? highest<N>() : lowest<N>(), highest<Whole>()}; }
  static DEVICE First of(N value, Whole index) { return {value, index}; }
  static DEVICE bool beats(N a, N b) { return (LOW ? a < b : a > b) || (a != a && b == b); }

  DEVICE First with(First other) const {
    return beats(other.value, value) || (!beats(value, other.value) && other.index < index) ? other : *this;
  }
};

template <class N> using FirstHighest = First<N, false>;
template <class N> using FirstLowest = First<N, true>;

// Merges the totals of `depth` threads, whose numbers are `apart`, into those of the one at level 0.
// Every thread of the block must call it.
template <class Total, int COUNT> DEVICE void merge_threads(Total (&totals)[COUNT], int level, int depth, int apart) {
  __shared__ Total shared[COUNT][THREADS];
  for (int half = depth / 2; half > 0; half /= 2) {
    // In a round, the upper half writes and the lower half reads. No later round writes the same places.
    if (level >= half && level < 2 * half) {
      UNROLLED for (int which = 0; which < COUNT; ++which) shared[which][threadIdx.x] = totals[which];
    }
    __syncthreads();
    if (level < half) {
      UNROLLED for (int which = 0; which < COUNT; ++which) {
        totals[which] = totals[which].with(shared[which][threadIdx.x + half * apart]);
      }
    }
  }
  // The next call does.
  if (depth > 1) __syncthreads();
}
