// Loads kernels, and runs their blocks one by one. The threads of a block that meets at barriers are fibers.

// The checked `longjmp` refuses to change stacks.
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstring>
#include <vector>

#include "entry.h"
#include "image.h"
#include "simulator.h"

enum Result { SUCCESS = 0, OUT_OF_MEMORY = 2, NOT_FOUND = 500 };

namespace {

constexpr unsigned MOST_THREADS = 1024, MOST_ARGUMENT_BYTES = 4096;
constexpr std::size_t STACK_BYTES = 64 << 10;

// `swapcontext` would make a system call at each switch, so it only starts a fiber.
struct Fiber {
  jmp_buf place;
  bool has_started, has_ended;
};

Fiber fibers[MOST_THREADS], *running;
jmp_buf scheduler;
const Entry* kernel;
const char* arguments;

void barrier() {
  require(running, "all threads of a block must meet at each barrier");
  if (!_setjmp(running->place)) _longjmp(scheduler, 1);
}

void fiber_loop() {
  for (;;) {
    running->has_ended = false;
    kernel->run(arguments);
    running->has_ended = true;
    barrier();
  }
}

// Runs a thread up to its next barrier, and says whether it has ended instead.
bool resume(unsigned thread) {
  kernel->launch->thread = {thread, 0, 0};
  running = &fibers[thread];
  if (!_setjmp(scheduler)) {
    if (running->has_started) _longjmp(running->place, 1);
    running->has_started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {new char[STACK_BYTES], 0, STACK_BYTES};
    makecontext(&context, fiber_loop, 0);
    setcontext(&context);
  }
  return running->has_ended;
}

void run_block(unsigned threads, bool backwards) {
  const auto thread = [=](unsigned turn) { return backwards ? threads - 1 - turn : turn; };
  if (resume(thread(0))) {
    running = nullptr;
    for (unsigned turn = 1; turn < threads; ++turn) {
      kernel->launch->thread = {thread(turn), 0, 0};
      kernel->run(arguments);
    }
    return;
  }
  for (bool ended = false;; ended = resume(thread(0))) {
    for (unsigned turn = 1; turn < threads; ++turn) {
      require(resume(thread(turn)) == ended, "all threads of a block must meet at each barrier");
    }
    if (ended) return;
  }
}

// Every other launch runs backwards, so that a race gives a wrong answer.
void run_grid(const Entry* entry, const char* given, Triple grid, unsigned threads) {
  static bool backwards;
  backwards = !backwards;
  kernel = entry;
  arguments = given;
  const std::size_t blocks = std::size_t(grid.x) * grid.y;
  for (std::size_t turn = 0; turn < blocks; ++turn) {
    const std::size_t block = backwards ? blocks - 1 - turn : turn;
    *entry->launch = {{}, {unsigned(block % grid.x), unsigned(block / grid.x), 0}, grid, barrier};
    run_block(threads, backwards);
  }
}

// For the real NVRTC to compile later.
void keep_source(const std::string& source) {
  if (const char* folder = std::getenv("SIMULATED_SOURCES")) {
    std::ofstream(std::filesystem::path(folder) / (std::to_string(std::hash<std::string>()(source)) + ".cu")) << source;
  }
}

}  // namespace

API int cuModuleLoadData(void** module, const char* image) {
  const Call call;
  require_not_recording(call);
  if (lacks_room(call, __func__)) return OUT_OF_MEMORY;
  ImageHeader header;
  std::memcpy(&header, image, sizeof header);
  keep_source({image + sizeof header, header.source_bytes});
  const Temporary object({image + sizeof header + header.source_bytes, header.object_bytes});
  *module = dlopen(object.path.c_str(), RTLD_NOW | RTLD_LOCAL);
  require(*module, *module ? "" : dlerror());
  return SUCCESS;
}

API int cuModuleGetFunction(void** function, void* module, const char* name) {
  if (lacks_room(Call(), __func__)) return OUT_OF_MEMORY;
  *function = dlsym(module, (std::string("entry_of_") + name).c_str());
  return *function ? SUCCESS : NOT_FOUND;
}

API int cuLaunchKernel(const Entry* entry, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                       unsigned block_y, unsigned block_z, unsigned shared_bytes, Device* stream, void** parameters,
                       void** extra) {
  enum Key : Address { END, BUFFER_POINTER, BUFFER_SIZE };
  const Call call;
  require(grid_x > 0 && grid_x < 1u << 31 && grid_y > 0 && grid_y < 1u << 16, "a grid has its limits");
  require(block_x > 0 && block_x <= MOST_THREADS, "a block has its limits");
  require(grid_z == 1 && block_y == 1 && block_z == 1 && shared_bytes == 0, "only such launches are simulated");
  require(!parameters && Address(extra[0]) == BUFFER_POINTER && Address(extra[2]) == BUFFER_SIZE && Address(extra[4]) == END,
          "the arguments come in one buffer");
  const std::size_t bytes = *static_cast<std::size_t*>(extra[3]);
  require(bytes == entry->argument_bytes && bytes <= MOST_ARGUMENT_BYTES, "the arguments must be the kernel's");
  if (lacks_room(call, __func__)) return OUT_OF_MEMORY;
  std::vector<char> copy(static_cast<char*>(extra[1]), static_cast<char*>(extra[1]) + bytes);
  enqueue(call, stream, [=] { run_grid(entry, copy.data(), {grid_x, grid_y, 1}, block_x); });
  return SUCCESS;
}
