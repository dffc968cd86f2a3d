/* Runs an exported model on an input of ones, and prints its first output.
 *
 * usage: predict SYMBOL PARAMS LENGTH...
 */

#include <stdio.h>
#include <stdlib.h>

#include <mxnet/c_predict_api.h>

enum { CPU = 1, MOST_AXES = 8 };

static void fail(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(1);
}

static void check(int status) {
  if (status != 0) fail("predict", MXGetLastError());
}

static void *allocate(size_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory) fail("predict", "there is not enough memory");
  return memory;
}

/* The file's bytes, and a zero after them. */
static char *read_file(const char *path, long *size) {
  FILE *file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END) != 0 || (*size = ftell(file)) < 0) fail(path, "it cannot be read");
  char *bytes = allocate(*size, 1);
  rewind(file);
  if (fread(bytes, 1, *size, file) != (size_t)*size) fail(path, "it cannot be read");
  fclose(file);
  return bytes;
}

static uint32_t size_of(const uint32_t *lengths, uint32_t rank) {
  uint32_t size = 1;
  while (rank > 0) size *= lengths[--rank];
  return size;
}

int main(int argc, char **argv) {
  if (argc < 4 || argc > 3 + MOST_AXES) fail("usage", "predict SYMBOL PARAMS LENGTH...");
  long symbol_size, params_size;
  char *symbol = read_file(argv[1], &symbol_size), *params = read_file(argv[2], &params_size);
  const char *names[] = {"data"};
  uint32_t lengths[MOST_AXES], starts[] = {0, argc - 3};
  for (int axis = 0; axis < argc - 3; axis++) lengths[axis] = atoi(argv[3 + axis]);

  PredictorHandle predictor;
  check(MXPredCreate(symbol, params, params_size, CPU, 0, 1, names, starts, lengths, &predictor));
  uint32_t input_size = size_of(lengths, starts[1]), *output_lengths, output_rank;
  float *input = allocate(input_size, sizeof(float));
  for (uint32_t at = 0; at < input_size; at++) input[at] = 1;
  check(MXPredSetInput(predictor, "data", input, input_size));
  check(MXPredForward(predictor));

  check(MXPredGetOutputShape(predictor, 0, &output_lengths, &output_rank));
  uint32_t output_size = size_of(output_lengths, output_rank);
  float *output = allocate(output_size, sizeof(float));
  check(MXPredGetOutput(predictor, 0, output, output_size));
  for (uint32_t at = 0; at < output_size; at++) printf("%.9g\n", output[at]);

  check(MXPredFree(predictor));
  free(output), free(input), free(params), free(symbol);
  return 0;
}
