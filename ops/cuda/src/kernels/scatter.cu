// Adds rows of `S` into tables of `T`, which hold zeros to begin with.
//
// A team of `lanes` threads owns every so many rows of a table, and looks through all the indices for its own. So the
// rows that go to one place are added in their order, without atomics.
KERNEL scatter_sum(Whole tables, Whole rows, Whole width, Whole chosen, Whole owners, Whole lanes, const Whole* indices, const S* x, T* y) {
  FOR_EACH(thread, tables * owners * lanes) {
    const Whole team = thread / Count(lanes), table = team / owners, owner = team % owners;
    for (Whole at = 0; at < chosen; ++at) {
      const Whole row = indices[at];
      // There are a power of two owners.
      if ((row & (owners - 1)) != owner) continue;
      for (Whole column = thread % Count(lanes); column < width; column += lanes) {
        T& sum = y[(table * rows + row) * width + column];
        sum = plus(sum, widen(x[(table * chosen + at) * width + column]));
      }
    }
  }
}
