// Pooling of arrays that store `S`. The gradients gather, so they need no atomics and give the same bits each time.

enum Divisor { ONE, INSIDE, WITH_PADDING };

DEVICE T weight_of(const Window& w, const Images& input, const Pixel& window, Whole divisor) {
  T covered = 1;
  if (divisor == ONE) return 1;
  UNROLLED for (int axis = 0; axis < AXES; ++axis) {
    const Index start = w.start(axis, window[axis]), margin = divisor == INSIDE ? 0 : Index(w.pad[axis]);
    const Index end = at_most(start + Index(w.kernel[axis]), Index(input.size[axis]) + margin);
    covered *= at_least<Index>(end - at_least(start, -margin), 1);
  }
  return 1 / covered;
}

// A window that lies wholly in the padding gives `empty`.
KERNEL maximum(const Images input, const Images output, const Window w, Whole count, const S* x, S* y, Constant<T> empty) {
  FOR_EACH(element, count) {
    const Spot spot = output.spot(element);
    T peak = empty.value;
    Pixel pixel, tap;
    for_taps(w, input, spot.pixel, pixel, tap, [&](const Pixel& pixel, const Pixel&) {
      peak = larger(peak, widen(x[input.at(spot.item, spot.channel, pixel)]));
      return true;
    });
    put(y[element], peak);
  }
}

KERNEL average(const Images input, const Images output, const Window w, Whole count, const S* x, S* y, Whole divisor) {
  FOR_EACH(element, count) {
    const Spot spot = output.spot(element);
    T sum = 0;
    Pixel pixel, tap;
    for_taps(w, input, spot.pixel, pixel, tap, [&](const Pixel& pixel, const Pixel&) {
      sum += widen(x[input.at(spot.item, spot.channel, pixel)]);
      return true;
    });
    put(y[element], sum * weight_of(w, input, spot.pixel, divisor));
  }
}

KERNEL average_gradient(const Images input, const Images output, const Window w, Whole count, const S* dy, S* dx, Whole divisor) {
  FOR_EACH(element, count) {
    const Spot spot = input.spot(element);
    T sum = 0;
    Pixel window, tap;
    for_windows(w, output, spot.pixel, window, tap, [&](const Pixel& window, const Pixel&) {
      sum += widen(dy[output.at(spot.item, spot.channel, window)]) * weight_of(w, input, window, divisor);
    });
    put(dx[element], sum);
  }
}

// A window's gradient goes to the first of its elements that is its maximum.
KERNEL maximum_gradient(const Images input, const Images output, const Window w, Whole count, const S* dy, const S* x, const S* y, S* dx) {
  FOR_EACH(element, count) {
    const Spot spot = input.spot(element);
    const T own = widen(x[element]);
    T sum = 0;
    Pixel window, tap;
    for_windows(w, output, spot.pixel, window, tap, [&](const Pixel& window, const Pixel&) {
      const Index at = output.at(spot.item, spot.channel, window);
      // A NaN is its window's maximum, and is not less than anything.
      const T found = widen(y[at]), peak = found == found ? found : highest<T>();
      if (peak > own) return;
      Index first = 0;
      Pixel pixel, other_tap;
      for_taps(w, input, window, pixel, other_tap, [&](const Pixel& pixel, const Pixel&) {
        first = input.at(spot.item, spot.channel, pixel);
        return peak > widen(x[first]);
      });
      if (first == Index(element)) sum += widen(dy[at]);
    });
    put(dx[element], sum);
  }
}
