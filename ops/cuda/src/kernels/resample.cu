// Linear maps that treat each axis of an image by itself, from tables. The arrays store `S`.

// For each place along an axis of the target: the places of the source that it reads, and their weights.
struct Taps {
  const int* starts;
  const int* places;
  const T* weights;
};

struct Tables {
  Taps along[AXES];
};

template <int AXIS = 0> DEVICE T sample(const Tables& tables, const Images& source, const S* x, const Spot& spot, Pixel& pixel) {
  if constexpr (AXIS == AXES) {
    return widen(x[source.at(spot.item, spot.channel, pixel)]);
  } else {
    const Taps& taps = tables.along[AXIS];
    T sum = 0;
    for (int tap = taps.starts[spot.pixel[AXIS]]; tap < taps.starts[spot.pixel[AXIS] + 1]; ++tap) {
      pixel[AXIS] = taps.places[tap];
      sum += taps.weights[tap] * sample<AXIS + 1>(tables, source, x, spot, pixel);
    }
    return sum;
  }
}

// A place that reads nothing gets `fill`.
KERNEL resample(const Images source, const Images target, const Tables tables, Whole count, const S* x, S* y, Constant<T> fill) {
  FOR_EACH(element, count) {
    const Spot spot = target.spot(element);
    bool reads = true;
    UNROLLED for (int axis = 0; axis < AXES; ++axis) {
      const int* start = tables.along[axis].starts + spot.pixel[axis];
      reads &= start[0] < start[1];
    }
    Pixel pixel;
    put(y[element], reads ? sample(tables, source, x, spot, pixel) : fill.value);
  }
}
