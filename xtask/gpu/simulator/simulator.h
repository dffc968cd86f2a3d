// A stand-in for NVIDIA's driver, NVRTC, cuBLAS, cuDNN and NCCL that runs on the host. It is for tests alone.
//
// It is as unkind as their manuals allow: work waits in its stream until somebody waits for it, new memory holds NaNs,
// threads run in changing orders, and a call that breaks a rule ends the process.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>

#define API extern "C" __attribute__((visibility("default")))

using Address = std::uint64_t;
struct Device;

// Ends the process unless the rule holds.
void require(bool holds, const char* rule);

// The number in the environment variable `SIMULATED_` + name.
long setting(const char* name, long otherwise);

// Whether that variable has the name of this function.
bool names(const char* name, const char* function);

// Lives for as long as a call into a library, whose statics the exit of the process destroys.
struct Inside {
  Inside();
  ~Inside();
};

// A call that has the simulator to itself, on a thread that has a current device.
struct Call : Inside {
  Call();
  std::unique_lock<std::mutex> lock;
  Device& device;
};

// The rest needs a `Call`.

// A stream's handle is its device.
void enqueue(const Call& call, Device* stream, std::function<void()> work);
void finish_stream(const Call& call);
// Whether a function finds too little memory for the code that it loads or for itself.
bool lacks_room(const Call& call, const char* function);
// Whether a function spoils the recording that it is called in.
bool spoils_recording(const Call& call, const char* function);
// While a stream is stuck, its work never ends.
void set_stuck(const Call& call, bool is_stuck);
void count(const Call& call, const char* name);
int number_of(const Device& device);
void require_not_recording(const Call& call);
void require_memory(const Call& call, Address address, std::size_t bytes);
