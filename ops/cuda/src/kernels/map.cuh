// The loop of a kernel that treats each element by itself, and what such kernels share.

template <class Body> DEVICE void for_positions(const Lengths& lengths, Whole items, Body body) {
  FOR_EACH(item, items) {
    Position at;
    place<0, RANK>(at, lengths, item);
    body(at);
  }
}

// The totals that a fold's blocks left for one result, merged in their order.
template <class Total> DEVICE Total merge_parts(const Total* parts, Whole count, Whole stride) {
  Total total = parts[0];
  for (Whole part = 1; part < count; ++part) total = total.with(parts[part * stride]);
  return total;
}

// An index that is out of range takes the nearest end. A NaN is below every range.
template <class N> DEVICE Whole clipped_index(N index, Whole count) { return within(whole(index), 0LL, count - 1); }

template <class N> DEVICE Whole wrapped_index(N index, Whole count) {
  return modulo(index != index ? lowest<Whole>() : whole(index), count);
}

template <class N> DEVICE Whole checked_index(N index, Whole count, double* fault) {
  const Whole nearest = clipped_index(index, count);
  if (double(nearest) != double(index)) report(fault, double(index));
  return nearest;
}
