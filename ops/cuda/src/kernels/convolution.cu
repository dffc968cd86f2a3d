// The three passes of a convolution as plain sums, for depthwise layers and for whatever cuDNN has no algorithm for.
// The arrays store `S`.

struct Layer {
  Images input, filter, output;
  Window window;
  Whole batch, filters_in_group;

  DEVICE Index first_channel(Index of_filter) const { return of_filter / Index(filters_in_group) * Index(filter.channels); }
};

KERNEL outputs(const Layer layer, Whole count, const S* x, const S* w, S* y) {
  FOR_EACH(element, count) {
    const Spot spot = layer.output.spot(element);
    const Index first = layer.first_channel(spot.channel);
    T sum = 0;
    Pixel pixel, tap;
    for_taps(layer.window, layer.input, spot.pixel, pixel, tap, [&](const Pixel& pixel, const Pixel& tap) {
      for (Index channel = 0; channel < Index(layer.filter.channels); ++channel) {
        const T weight = widen(w[layer.filter.at(spot.channel, channel, tap)]);
        sum = fma(T(widen(x[layer.input.at(spot.item, first + channel, pixel)])), weight, sum);
      }
      return true;
    });
    put(y[element], sum);
  }
}

KERNEL inputs(const Layer layer, Whole count, S* dx, const S* w, const S* dy) {
  FOR_EACH(element, count) {
    const Spot spot = layer.input.spot(element);
    const Index group = spot.channel / Index(layer.filter.channels), filters = Index(layer.filters_in_group);
    const Index channel = spot.channel - group * Index(layer.filter.channels);
    T sum = 0;
    Pixel window, tap;
    for_windows(layer.window, layer.output, spot.pixel, window, tap, [&](const Pixel& window, const Pixel& tap) {
      for (Index filter = group * filters; filter < (group + 1) * filters; ++filter) {
        const T weight = widen(w[layer.filter.at(filter, channel, tap)]);
        sum = fma(T(widen(dy[layer.output.at(spot.item, filter, window)])), weight, sum);
      }
    });
    put(dx[element], sum);
  }
}

// A block takes one weight, and its threads the windows in turn.
KERNEL weights(const Layer layer, Whole count, const S* x, S* dw, const S* dy) {
  Images windows = layer.output;
  windows.channels = 1;
  Count window_count = Count(layer.batch);
  UNROLLED for (int axis = 0; axis < AXES; ++axis) window_count *= Count(windows.size[axis]);

  for (Count element = blockIdx.x; element < Count(count); element += gridDim.x) {
    const Spot weight = layer.filter.spot(element);
    const Index channel = layer.first_channel(weight.item) + weight.channel;
    Sum<T> sum[1] = {Sum<T>::none()};
    for (Count number = threadIdx.x; number < window_count; number += THREADS) {
      const Spot window = windows.spot(number);
      Pixel pixel;
      bool inside = true;
      UNROLLED for (int axis = 0; axis < AXES; ++axis) {
        pixel[axis] = layer.window.start(axis, window.pixel[axis]) + weight.pixel[axis] * Index(layer.window.dilate[axis]);
        inside &= pixel[axis] >= 0 && pixel[axis] < Index(layer.input.size[axis]);
      }
      if (!inside) continue;
      const T head = widen(dy[layer.output.at(window.item, weight.item, window.pixel)]);
      sum[0].value = fma(head, T(widen(x[layer.input.at(window.item, channel, pixel)])), sum[0].value);
    }
    merge_threads(sum, threadIdx.x, THREADS, 1);
    if (threadIdx.x == 0) put(dw[element], sum[0].value);
  }
}
