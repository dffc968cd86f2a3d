// Images of `AXES` axes, two or three, and windows that slide over them. `CHANNELS_LAST` gives their layout.

// An element of a batch of images. A filter is an item of such a batch too.
struct Spot {
  Index item, channel, pixel[AXES];
};

struct Images {
  Whole channels, size[AXES];

  DEVICE Spot spot(Count element) const {
    Spot spot;
    const auto peel = [&](Whole len) {
      const Count whole = element;
      element /= Count(len);
      return Index(whole - element * Count(len));
    };
    if (CHANNELS_LAST) spot.channel = peel(channels);
    UNROLLED for (int axis = AXES - 1; axis >= 0; --axis) spot.pixel[axis] = peel(size[axis]);
    if (!CHANNELS_LAST) spot.channel = peel(channels);
    spot.item = Index(element);
    return spot;
  }

  DEVICE Index at(Index item, Index channel, const Index (&pixel)[AXES]) const {
    Index element = CHANNELS_LAST ? item : item * Index(channels) + channel;
    UNROLLED for (int axis = 0; axis < AXES; ++axis) element = element * Index(size[axis]) + pixel[axis];
    return CHANNELS_LAST ? element * Index(channels) + channel : element;
  }
};

struct Window {
  Whole kernel[AXES], stride[AXES], pad[AXES], dilate[AXES];

  DEVICE Index start(int axis, Index window) const { return window * Index(stride[axis]) - Index(pad[axis]); }
};

typedef Index Pixel[AXES];

// Calls `body(pixel, tap)` for each pixel of the input that a window reads, in order, while it returns true.
template <int AXIS = 0, class Body>
DEVICE bool for_taps(const Window& w, const Images& input, const Pixel& window, Pixel& pixel, Pixel& tap, Body body) {
  if constexpr (AXIS == AXES) {
    return body(pixel, tap);
  } else {
    for (tap[AXIS] = 0; tap[AXIS] < Index(w.kernel[AXIS]); ++tap[AXIS]) {
      pixel[AXIS] = w.start(AXIS, window[AXIS]) + tap[AXIS] * Index(w.dilate[AXIS]);
      if (pixel[AXIS] < 0) continue;
      if (pixel[AXIS] >= Index(input.size[AXIS])) break;
      if (!for_taps<AXIS + 1>(w, input, window, pixel, tap, body)) return false;
    }
    return true;
  }
}

// Calls `body(window, tap)` for each window that reads a pixel of the input.
template <int AXIS = 0, class Body>
DEVICE void for_windows(const Window& w, const Images& output, const Pixel& pixel, Pixel& window, Pixel& tap, Body body) {
  if constexpr (AXIS == AXES) {
    body(window, tap);
  } else {
    const Index dilate = DILATED ? Index(w.dilate[AXIS]) : 1;
    const Index last = at_most((pixel[AXIS] + Index(w.pad[AXIS])) / Index(w.stride[AXIS]), Index(output.size[AXIS]) - 1);
    for (window[AXIS] = last; window[AXIS] >= 0; --window[AXIS]) {
      const Index distance = pixel[AXIS] - w.start(AXIS, window[AXIS]);
      tap[AXIS] = distance / dilate;
      if (tap[AXIS] >= Index(w.kernel[AXIS])) break;
      if (tap[AXIS] * dilate == distance) for_windows<AXIS + 1>(w, output, pixel, window, tap, body);
    }
  }
}
