// The CPU's random streams: Philox 4x32-10, with four numbers from each block.

struct Stream {
  Bits seed, number;
};

DEVICE unsigned random_bits(const Stream* stream, Whole index) {
  unsigned key_low = unsigned(stream->seed), key_high = unsigned(stream->seed >> 32);
  unsigned a = unsigned(index >> 2), b = unsigned(index >> 34);
  unsigned c = unsigned(stream->number), d = unsigned(stream->number >> 32);
  UNROLLED for (int turn = 0; turn < 10; ++turn) {
    const Bits of_a = Bits(a) * 0xD2511F53u, of_c = Bits(c) * 0xCD9E8D57u;
    a = unsigned(of_c >> 32) ^ b ^ key_low;
    b = unsigned(of_c);
    c = unsigned(of_a >> 32) ^ d ^ key_high;
    d = unsigned(of_a);
    key_low += 0x9E3779B9u;
    key_high += 0xBB67AE85u;
  }
  return index & 2 ? (index & 1 ? d : c) : (index & 1 ? b : a);
}

// From 0 up to but not including 1.
DEVICE double uniform(const Stream* stream, Whole index) { return random_bits(stream, index) / 4294967296.0; }

// The Box-Muller transform, on each pair of numbers.
DEVICE double normal(const Stream* stream, Whole index) {
  const double radius = sqrt(-2 * log(1 - uniform(stream, index & ~1LL))), angle = 2 * uniform(stream, index | 1);
  return radius * (index & 1 ? sinpi(angle) : cospi(angle));
}
