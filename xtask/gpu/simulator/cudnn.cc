// cuDNN's three passes of a convolution, from its manual. It knows only what the descriptors say.

#include <cstring>

#include "matrix.h"

enum Status : int { SUCCESS = 0, NOT_SUPPORTED = 3000, ALLOCATION_FAILED = 4004, EXECUTION_FAILED = 5000 };
enum Type { FLOAT = 0, DOUBLE = 1, HALF = 2 };
enum Format { NCHW = 0, NHWC = 1 };
enum Math { DEFAULT_MATH = 0, FMA_MATH = 3 };
enum Mode { CROSS_CORRELATION = 1 };
enum Pass { OUTPUT, INPUT, WEIGHTS };

// Of a tensor or a filter.
struct Layout {
  Type type;
  std::vector<long> lengths, strides;

  Number number() const { return type == HALF ? Number::HALF : type == FLOAT ? Number::FLOAT : Number::DOUBLE; }

  std::size_t bytes() const {
    long last = 0;
    for (std::size_t axis = 0; axis < lengths.size(); ++axis) last += (lengths[axis] - 1) * strides[axis];
    return (last + 1) * size_of(number());
  }

  // Each place along the axes from the third on.
  std::vector<std::vector<long>> pixels() const {
    std::vector<std::vector<long>> all(1);
    for (std::size_t axis = 2; axis < lengths.size(); ++axis) {
      std::vector<std::vector<long>> longer;
      for (const auto& pixel : all) {
        for (long at = 0; at < lengths[axis]; ++at) longer.emplace_back(pixel).push_back(at);
      }
      all = longer;
    }
    return all;
  }

  // Negative outside the image.
  long offset(const std::vector<long>& pixel) const {
    long offset = 0;
    for (std::size_t axis = 0; axis < pixel.size(); ++axis) {
      if (pixel[axis] < 0 || pixel[axis] >= lengths[2 + axis]) return -1;
      offset += pixel[axis] * strides[2 + axis];
    }
    return offset;
  }
};

struct Window {
  std::vector<long> pads, strides, dilations;
  Type summed;
  int groups = 1, math = DEFAULT_MATH;
};

struct Dnn {
  Device* stream = nullptr;
};

namespace {

// Two algorithms of each pass work. The second needs a workspace, as both do for a gradient.
constexpr int PLAIN = 1, GREEDY = 2;
constexpr std::size_t GREEDY_BYTES = 3 << 20;

struct Problem {
  Layout x, w, y;
  Window window;

  void check() const {
    const std::size_t rank = x.lengths.size();
    require(w.lengths.size() == rank && y.lengths.size() == rank && window.pads.size() == rank - 2, "the ranks must agree");
    require(x.type == w.type && x.type == y.type && window.summed == (x.type == DOUBLE ? DOUBLE : FLOAT),
            "the types must agree");
    require(x.lengths[0] == y.lengths[0] && x.lengths[1] == w.lengths[1] * window.groups && y.lengths[1] == w.lengths[0] &&
                w.lengths[0] % window.groups == 0,
            "the batch and the channels must agree");
    for (std::size_t axis = 0; axis < rank - 2; ++axis) {
      const long span = (w.lengths[2 + axis] - 1) * window.dilations[axis] + 1;
      const long reach = x.lengths[2 + axis] + 2 * window.pads[axis] - span;
      require(reach >= 0 && y.lengths[2 + axis] == 1 + reach / window.strides[axis], "the output has its size");
    }
  }

  // For each tap and window: where in a channel of the input it reads.
  std::vector<long> reads() const {
    std::vector<long> offsets, pixel(window.pads.size());
    const auto windows = y.pixels();
    for (const auto& tap : w.pixels()) {
      for (const auto& place : windows) {
        for (std::size_t axis = 0; axis < pixel.size(); ++axis) {
          pixel[axis] = place[axis] * window.strides[axis] - window.pads[axis] + tap[axis] * window.dilations[axis];
        }
        offsets.push_back(x.offset(pixel));
      }
    }
    return offsets;
  }
};

// A matrix of offsets into an array. A negative one stands for a zero.
struct Picks {
  long rows, columns;
  std::vector<long> offsets;

  template <class Offset> Picks(long rows, long columns, Offset offset) : rows(rows), columns(columns) {
    for (long row = 0; row < rows; ++row) {
      for (long column = 0; column < columns; ++column) offsets.push_back(offset(row, column));
    }
  }

  Picks transposed() const {
    return {columns, rows, [&](long row, long column) { return offsets[column * columns + row]; }};
  }
};

// For each image and group, the output is the filters' matrix times that of the input's windows.
template <class S, class N> void convolve(const Problem& problem, Pass pass, Address input, Address weights, Address output) {
  const Layout &x = problem.x, &w = problem.w, &y = problem.y;
  const auto offsets_in = [](const Layout& layout) {
    std::vector<long> offsets;
    for (const auto& pixel : layout.pixels()) offsets.push_back(layout.offset(pixel));
    return offsets;
  };
  const auto reads = problem.reads(), of_tap = offsets_in(w), of_window = offsets_in(y);
  const long taps = of_tap.size(), windows = of_window.size();
  const long channels = w.lengths[1], filters = w.lengths[0] / problem.window.groups;
  const Picks of_x(channels * taps, windows, [&](long row, long window) {
    const long read = reads[row % taps * windows + window];
    return read < 0 ? read : row / taps * x.strides[1] + read;
  });
  const Picks of_w(filters, channels * taps, [&](long filter, long column) {
    return filter * w.strides[0] + column / taps * w.strides[1] + of_tap[column % taps];
  });
  const Picks of_y(filters, windows, [&](long filter, long window) { return filter * y.strides[1] + of_window[window]; });

  struct Operand {
    S* array;
    Picks picks;
    long per_item, per_group;
  };
  Operand xs{reinterpret_cast<S*>(input), pass == WEIGHTS ? of_x.transposed() : of_x, x.strides[0], channels * x.strides[1]};
  Operand ws{reinterpret_cast<S*>(weights), pass == INPUT ? of_w.transposed() : of_w, 0, filters * w.strides[0]};
  Operand ys{reinterpret_cast<S*>(output), of_y, y.strides[0], filters * y.strides[1]};
  const Operand &a = pass == WEIGHTS ? ys : ws, &b = pass == INPUT ? ys : xs;
  const Operand& c = pass == OUTPUT ? ys : pass == INPUT ? xs : ws;

  // Only the FMA math forbids TF32.
  const bool tf32 = x.type == FLOAT && problem.window.math != FMA_MATH;
  std::vector<N> sums((pass == OUTPUT ? y : pass == INPUT ? x : w).bytes() / sizeof(S));
  for (long item = 0; item < x.lengths[0]; ++item) {
    for (long group = 0; group < problem.window.groups; ++group) {
      const auto start = [&](const Operand& it) { return item * it.per_item + group * it.per_group; };
      const auto gathered = [&](const Operand& it) {
        std::vector<N> values(it.picks.offsets.size());
        const auto value = [&](long at) { return at < 0 ? N(0) : as_factor<N>(it.array[start(it) + at], tf32); };
        std::transform(it.picks.offsets.begin(), it.picks.offsets.end(), values.begin(), value);
        return values;
      };
      const auto terms = product(gathered(a), gathered(b), a.picks.rows, a.picks.columns, b.picks.columns);
      for (std::size_t at = 0; at < terms.size(); ++at) {
        if (c.picks.offsets[at] >= 0) sums[start(c) + c.picks.offsets[at]] += terms[at];
      }
    }
  }
  std::copy(sums.begin(), sums.end(), c.array);
}

int workspace_size(const Problem& problem, Pass pass, int algorithm, std::size_t* bytes) {
  problem.check();
  *bytes = std::max<std::size_t>(setting("WORKSPACE", 0) << 20, algorithm == GREEDY || pass != OUTPUT ? GREEDY_BYTES : 0);
  return algorithm == PLAIN || algorithm == GREEDY ? Status(setting("QUERY", SUCCESS)) : NOT_SUPPORTED;
}

struct Choice {
  int algorithm;
  Address workspace;
  std::size_t workspace_bytes;
  const void *alpha, *beta;
  const char* function;
};

int run(Dnn* handle, const Problem& problem, Pass pass, Address x, Address w, Address y, Choice choice) {
  const Call call;
  std::size_t needed;
  if (const int status = workspace_size(problem, pass, choice.algorithm, &needed)) return status;
  if (const int status = setting("CONVOLUTION", SUCCESS)) return status;
  if (lacks_room(call, choice.function) || spoils_recording(call, choice.function)) return EXECUTION_FAILED;
  count(call, "convolutions");
  const Number number = problem.x.number();
  require(factor_at(choice.alpha, number) == 1 && factor_at(choice.beta, number) == 0, "only these factors are simulated");
  require(choice.workspace_bytes >= needed, "an algorithm needs its workspace");
  require((x | w | y) % 16 == 0, "the arrays must be aligned");
  if (needed > 0) require_memory(call, choice.workspace, choice.workspace_bytes);
  require_memory(call, x, problem.x.bytes());
  require_memory(call, w, problem.w.bytes());
  require_memory(call, y, problem.y.bytes());
  enqueue(call, handle->stream, [=] {
    // A graph that outlives its workspace faults here.
    if (needed > 0) reinterpret_cast<volatile char*>(choice.workspace)[needed - 1] = 0;
    with_types(number, [&](auto stored, auto summed) { convolve<decltype(stored), decltype(summed)>(problem, pass, x, w, y); });
  });
  return SUCCESS;
}

bool are_positive(const int* values, int count) {
  return std::all_of(values, values + count, [](int value) { return value > 0; });
}

}  // namespace

API std::size_t cudnnGetVersion() { return 90000; }
API std::size_t cudnnGetCudartVersion() { return 13000; }
API const char* cudnnGetErrorString(int) { return "a simulated failure"; }
API int cudnnSetStream(Dnn* handle, Device* stream) { return handle->stream = stream, SUCCESS; }
API int cudnnCreateTensorDescriptor(Layout** layout) { return *layout = new Layout, SUCCESS; }
API int cudnnCreateFilterDescriptor(Layout** layout) { return *layout = new Layout, SUCCESS; }
API int cudnnCreateConvolutionDescriptor(Window** window) { return *window = new Window, SUCCESS; }
API int cudnnSetConvolutionGroupCount(Window* window, int groups) { return window->groups = groups, SUCCESS; }
API int cudnnSetConvolutionMathType(Window* window, Math math) { return window->math = math, SUCCESS; }

API int cudnnCreate(Dnn** handle) {
  const Call call;
  require_not_recording(call);
  return lacks_room(call, __func__) ? ALLOCATION_FAILED : (*handle = new Dnn, SUCCESS);
}

API int cudnnSetTensorNdDescriptor(Layout* layout, Type type, int rank, const int* lengths, const int* strides) {
  require((rank == 4 || rank == 5) && are_positive(lengths, rank) && are_positive(strides, rank), "a tensor has its limits");
  return *layout = {type, {lengths, lengths + rank}, {strides, strides + rank}}, SUCCESS;
}

// The lengths are in the order KCRS in either format.
API int cudnnSetFilterNdDescriptor(Layout* layout, Type type, Format format, int rank, const int* lengths) {
  require((rank == 4 || rank == 5) && are_positive(lengths, rank), "a filter has its limits");
  *layout = {type, {lengths, lengths + rank}, std::vector<long>(rank)};
  long size = 1;
  const auto next = [&](int axis) { layout->strides[axis] = size, size *= lengths[axis]; };
  if (format == NHWC) next(1);
  for (int axis = rank - 1; axis >= 2; --axis) next(axis);
  if (format == NCHW) next(1);
  return next(0), SUCCESS;
}

API int cudnnSetConvolutionNdDescriptor(Window* window, int axes, const int* pads, const int* strides, const int* dilations,
                                        Mode mode, Type summed) {
  require(mode == CROSS_CORRELATION && are_positive(strides, axes) && are_positive(dilations, axes), "a window has its limits");
  return *window = {{pads, pads + axes}, {strides, strides + axes}, {dilations, dilations + axes}, summed}, SUCCESS;
}

API int cudnnGetConvolutionForwardWorkspaceSize(Dnn*, Layout* x, Layout* w, Window* window, Layout* y, int algorithm,
                                                std::size_t* bytes) {
  return workspace_size({*x, *w, *y, *window}, OUTPUT, algorithm, bytes);
}

API int cudnnGetConvolutionBackwardDataWorkspaceSize(Dnn*, Layout* w, Layout* dy, Window* window, Layout* dx, int algorithm,
                                                     std::size_t* bytes) {
  return workspace_size({*dx, *w, *dy, *window}, INPUT, algorithm, bytes);
}

API int cudnnGetConvolutionBackwardFilterWorkspaceSize(Dnn*, Layout* x, Layout* dy, Window* window, Layout* dw,
                                                       int algorithm, std::size_t* bytes) {
  return workspace_size({*x, *dw, *dy, *window}, WEIGHTS, algorithm, bytes);
}

API int cudnnConvolutionForward(Dnn* handle, const void* alpha, Layout* of_x, Address x, Layout* of_w, Address w,
                                Window* window, int algorithm, Address workspace, std::size_t bytes, const void* beta,
                                Layout* of_y, Address y) {
  return run(handle, {*of_x, *of_w, *of_y, *window}, OUTPUT, x, w, y, {algorithm, workspace, bytes, alpha, beta, __func__});
}

API int cudnnConvolutionBackwardData(Dnn* handle, const void* alpha, Layout* of_w, Address w, Layout* of_dy, Address dy,
                                     Window* window, int algorithm, Address workspace, std::size_t bytes, const void* beta,
                                     Layout* of_dx, Address dx) {
  return run(handle, {*of_dx, *of_w, *of_dy, *window}, INPUT, dx, w, dy, {algorithm, workspace, bytes, alpha, beta, __func__});
}

API int cudnnConvolutionBackwardFilter(Dnn* handle, const void* alpha, Layout* of_x, Address x, Layout* of_dy, Address dy,
                                       Window* window, int algorithm, Address workspace, std::size_t bytes,
                                       const void* beta, Layout* of_dw, Address dw) {
  return run(handle, {*of_x, *of_dw, *of_dy, *window}, WEIGHTS, x, dw, dy, {algorithm, workspace, bytes, alpha, beta, __func__});
}
