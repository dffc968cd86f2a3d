// The arrays of a generated kernel, which walks `RANK` nested loops and takes `LANES` neighbours at each position.

struct Lengths {
  Whole of[RANK];
};

struct Position {
  Index along[RANK];
};

// Sets the loops from `FIRST` up to `END` to their turn of this number.
template <int FIRST, int END> DEVICE void place(Position& at, const Lengths& lengths, Count turn) {
  UNROLLED for (int axis = END - 1; axis > FIRST; --axis) {
    const Count outer = turn / Count(lengths.of[axis]);
    at.along[axis] = Index(turn - outer * Count(lengths.of[axis]));
    turn = outer;
  }
  at.along[FIRST] = Index(turn);
}

template <class S> struct alignas(sizeof(S) * LANES < 16 ? sizeof(S) * LANES : 16) Lanes {
  S values[LANES];
};

struct Counter {
  Whole between_lanes;
  Whole strides[RANK];

  DEVICE Index offset(const Position& at) const {
    Index sum = 0;
    UNROLLED for (int axis = 0; axis < RANK; ++axis) sum += at.along[axis] * Index(strides[axis]);
    return sum;
  }

  DEVICE Lanes<Index> load(const Position& at) const {
    Lanes<Index> lanes;
    UNROLLED for (int lane = 0; lane < LANES; ++lane) lanes.values[lane] = offset(at) + lane * Index(between_lanes);
    return lanes;
  }
};

// Where the lanes are in memory: all at one place, side by side and aligned, or anywhere.
enum Spacing { SAME, ADJACENT, APART };

template <class S, Spacing SPACING> struct Operand {
  S* first;
  Counter counter;

  DEVICE Lanes<S> load(const Position& at) const {
    const S* start = first + counter.offset(at);
    if constexpr (SPACING == ADJACENT) {
      return *reinterpret_cast<const Lanes<S>*>(start);
    } else {
      Lanes<S> lanes;
      UNROLLED for (int lane = 0; lane < LANES; ++lane) lanes.values[lane] = start[lane * step()];
      return lanes;
    }
  }

  DEVICE void store(const Position& at, const Lanes<S>& lanes) const {
    S* start = first + counter.offset(at);
    if constexpr (SPACING == ADJACENT) {
      *reinterpret_cast<Lanes<S>*>(start) = lanes;
    } else {
      UNROLLED for (int lane = 0; lane < LANES; ++lane) start[lane * step()] = lanes.values[lane];
    }
  }

  DEVICE Index step() const { return SPACING == SAME ? 0 : Index(counter.between_lanes); }
};
