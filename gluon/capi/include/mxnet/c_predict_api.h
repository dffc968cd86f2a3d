/* The predict API of MXNet 1.9.1, as libmxnet of mxrs has it.
 *
 * Each function returns 0, or -1 if it fails. MXGetLastError then tells why. A predictor is for one thread at a time.
 * Device type 1 is a CPU and 2 a GPU. The shapes of the inputs lie end to end in `lengths`, and `starts` has where each
 * begins and then where the last ends. */

#ifndef MXRS_C_PREDICT_API_H
#define MXRS_C_PREDICT_API_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t mx_uint;
typedef float mx_float;
typedef void *PredictorHandle;
typedef void *NDListHandle;

/* The message of this thread's last failure. */
const char *MXGetLastError(void);

/* Compiles a model, given as the text of its symbol file and the bytes of its .params file, for these inputs. */
int MXPredCreate(const char *symbol, const void *params, int params_size, int device_type, int device_id,
                 uint32_t input_count, const char **names, const uint32_t *starts, const uint32_t *lengths,
                 PredictorHandle *out);

/* The same, and fails unless the model takes these inputs in these data types. */
int MXPredCreateEx(const char *symbol, const void *params, int params_size, int device_type, int device_id,
                   uint32_t input_count, const char **names, const uint32_t *starts, const uint32_t *lengths,
                   uint32_t type_count, const char **type_names, const int *types, PredictorHandle *out);

/* The same, with these layers for outputs. */
int MXPredCreatePartialOut(const char *symbol, const void *params, int params_size, int device_type, int device_id,
                           uint32_t input_count, const char **names, const uint32_t *starts, const uint32_t *lengths,
                           uint32_t layer_count, const char **layers, PredictorHandle *out);

/* Fills `out` with a predictor for each thread. They share their weights. */
int MXPredCreateMultiThread(const char *symbol, const void *params, int params_size, int device_type, int device_id,
                            uint32_t input_count, const char **names, const uint32_t *starts, const uint32_t *lengths,
                            int thread_count, PredictorHandle *out);

/* A new predictor, for other shapes of some inputs. The old one stays as it is. */
int MXPredReshape(uint32_t input_count, const char **names, const uint32_t *starts, const uint32_t *lengths,
                  PredictorHandle predictor, PredictorHandle *out);

/* The lengths last until the predictor is freed. */
int MXPredGetOutputShape(PredictorHandle predictor, uint32_t index, uint32_t **lengths, uint32_t *rank);

/* 0 is float32, 1 float64, 2 float16, 3 uint8, 4 int32, 5 int8, 6 int64 and 7 bool. */
int MXPredGetOutputType(PredictorHandle predictor, uint32_t index, int *type);

/* Copies `size` elements, which are of the input's own data type. */
int MXPredSetInput(PredictorHandle predictor, const char *name, const float *values, uint32_t size);

/* Starts a forward pass. MXPredGetOutput waits for it. */
int MXPredForward(PredictorHandle predictor);

/* The same, since a compiled model is one step. */
int MXPredPartialForward(PredictorHandle predictor, int step, int *steps_left);

/* Copies `size` elements, which are of the output's own data type. */
int MXPredGetOutput(PredictorHandle predictor, uint32_t index, float *values, uint32_t size);

int MXPredFree(PredictorHandle predictor);

/* Reads the bytes of a .params file, such as a mean image. */
int MXNDListCreate(const char *bytes, int size, NDListHandle *out, uint32_t *count);

/* One array as float32. What it gives lasts until the list is freed. */
int MXNDListGet(NDListHandle list, uint32_t index, const char **name, const float **values, const uint32_t **lengths,
                uint32_t *rank);

int MXNDListFree(NDListHandle list);

#ifdef __cplusplus
}
#endif

#endif
