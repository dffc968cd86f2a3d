// The loop of a kernel that merges elements. Its first `KEPT` loops count the results, and the others their members.
//
// If `IN_ROWS`, members are neighbours in memory, and a thread's lanes are members. Otherwise results are.

struct Share {
  Whole items;
  Whole members;
  // How many threads of a block work on one item.
  Whole depth;
};

// The blocks along the grid's second axis take the members in turn, and each leaves its own totals in `parts`.
template <class Total, class Lift> DEVICE void fold(const Lengths& lengths, Share share, Total* parts, Lift lift) {
  constexpr int RESULTS = IN_ROWS ? 1 : LANES;
  const int depth = int(share.depth), width = THREADS / depth;
  const int level = IN_ROWS ? threadIdx.x % depth : threadIdx.x / width;
  const int column = IN_ROWS ? threadIdx.x / depth : threadIdx.x % width;
  const Count items = Count(share.items), members = Count(share.members);

  for (Count first = Count(blockIdx.x) * width; first < items; first += Count(gridDim.x) * width) {
    const Count item = first + column;
    Total totals[RESULTS];
    UNROLLED for (int result = 0; result < RESULTS; ++result) totals[result] = Total::none();
    if (item < items) {
      Position at;
      place<0, KEPT>(at, lengths, item);
      _Pragma("unroll 4")
      for (Count member = Count(blockIdx.y) * depth + level; member < members; member += Count(gridDim.y) * depth) {
        place<KEPT, RANK>(at, lengths, member);
        Total lifted[LANES];
        lift(at, lifted);
        UNROLLED for (int lane = 0; lane < LANES; ++lane) {
          totals[lane % RESULTS] = totals[lane % RESULTS].with(lifted[lane]);
        }
      }
    }
    merge_threads(totals, level, depth, IN_ROWS ? 1 : width);
    if (level == 0 && item < items) {
      UNROLLED for (int result = 0; result < RESULTS; ++result) {
        parts[(Whole(blockIdx.y) * items + item) * RESULTS + result] = totals[result];
      }
    }
  }
}
