// Libraries that load as NVIDIA's do, and compute nothing. A macro says which one this is.

#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(STUB)

// The toolkit's stand-in for the driver, which is only for linking.
int cuDriverGetVersion(void) { return 34; }
int cuInit(void) { return 34; }

#elif defined(SHIM)

// cuDNN asks for its parts and for cuBLAS by their bare names, and aborts if one is missing.
static void* need(const char* name) {
  void* library = dlopen(name, RTLD_LAZY);
  if (!library) fprintf(stderr, "cuDNN cannot load %s\n", name), abort();
  return library;
}

static size_t ask(const char* function) { return ((size_t (*)(void))dlsym(need(CORE), function))(); }
size_t cudnnGetVersion(void) { return ask("cudnnGetVersion"); }
size_t cudnnGetCudartVersion(void) { return ask("cudnnGetCudartVersion"); }

int cudnnCreateConvolutionDescriptor(void) {
  need(cudnnGetCudartVersion() < 13000 ? "libcublas.so.12" : "libcublas.so.13");
  return need(CNN), 0;
}

#elif defined(VERSION)

// Each call makes a thread-local object, which keeps the library loaded for as long as its thread lives.
extern void* __dso_handle;
int __cxa_thread_atexit_impl(void (*destroy)(void*), void* object, void* library);
static size_t answer(size_t number) { return __cxa_thread_atexit_impl(free, NULL, &__dso_handle), number; }

size_t cudnnGetVersion(void) { return answer(VERSION); }
size_t cudnnGetCudartVersion(void) { return answer(CUDA); }

#endif
