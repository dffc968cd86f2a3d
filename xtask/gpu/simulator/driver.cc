// The driver's devices, memory, streams, events and graphs.

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "simulator.h"

enum Result {
  SUCCESS = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_READY = 600, CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901
};
using Graph = std::vector<std::function<void()>>;

struct Device {
  // Sizes by address.
  std::map<Address, std::size_t> memory;
  std::size_t allocated = 0;
  std::deque<std::function<void()>> stream;
  std::size_t finished = 0;
  // What tests cannot see from outside.
  std::map<std::string, std::size_t> counts;
  bool is_stuck = false, is_spoiled = false;
  Graph* recording = nullptr;
  std::thread::id recorder;

  void run_until(std::size_t count) {
    require(!is_stuck, "a wait for a stream that is stuck would never end");
    for (; finished < count; ++finished) {
      stream.front()();
      stream.pop_front();
    }
  }
};

struct Event {
  Device* device;
  std::size_t after;
};

namespace {

constexpr std::size_t ALIGNMENT = 256, NEEDED_BYTES = 64 << 20;
const std::size_t PAGE = sysconf(_SC_PAGESIZE);

auto& everything = *new std::mutex;
auto& devices = *new std::vector<Device>(setting("DEVICES", 2));
auto& pinned = *new std::map<Address, std::size_t>;
thread_local Device* current = nullptr;

std::atomic<int> calls_inside;
std::atomic<bool> is_destroyed;

struct Statics {
  ~Statics() {
    is_destroyed = true;
    require(calls_inside == 0, "no call may be running when the process exits");
  }
} statics;

std::size_t rounded_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

bool holds(const std::map<Address, std::size_t>& sizes, Address address, std::size_t bytes) {
  auto after = sizes.upper_bound(address);
  return after != sizes.begin() && (--after, address + bytes <= after->first + after->second);
}

Device& current_device() {
  require(current, "a thread needs a current context");
  return *current;
}

std::size_t free_bytes(const Device& device) { return (std::size_t(setting("MIB", 8192)) << 20) - device.allocated; }

int copy(const Call& call, Device* stream, Address to, Address from, std::size_t bytes) {
  require(to + bytes <= from || from + bytes <= to, "a copy must not overlap itself");
  enqueue(call, stream, [=] { std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes); });
  return SUCCESS;
}

}  // namespace

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "the simulated GPU was misused: %s\n", rule);
  std::abort();
}

long setting(const char* name, long otherwise) {
  const char* text = std::getenv((std::string("SIMULATED_") + name).c_str());
  return text ? std::atol(text) : otherwise;
}

bool names(const char* name, const char* function) {
  const char* text = std::getenv((std::string("SIMULATED_") + name).c_str());
  return text && std::strcmp(text, function) == 0;
}

Inside::Inside() {
  ++calls_inside;
  require(!is_destroyed, "no call may start once the process exits");
}

Inside::~Inside() { --calls_inside; }

Call::Call() : lock(everything), device(current_device()) {}

void enqueue(const Call& call, Device* stream, std::function<void()> work) {
  require(stream == &call.device, "work goes into the stream of the current context");
  if (stream->recording) {
    require(stream->recorder == std::this_thread::get_id(), "another thread's work must stay out of a graph");
    return stream->recording->push_back(std::move(work));
  }
  stream->stream.push_back(std::move(work));
  std::size_t& most = stream->counts["most waiting"];
  most = std::max(most, stream->stream.size());
}

void finish_stream(const Call& call) {
  require_not_recording(call);
  call.device.run_until(call.device.finished + call.device.stream.size());
}

bool lacks_room(const Call& call, const char* function) {
  return names("NEEDY", function) && free_bytes(call.device) < NEEDED_BYTES;
}

bool spoils_recording(const Call& call, const char* function) {
  return call.device.recording && (call.device.is_spoiled |= names("UNRECORDABLE", function));
}

void set_stuck(const Call& call, bool is_stuck) { call.device.is_stuck = is_stuck; }
void count(const Call& call, const char* name) { ++call.device.counts[name]; }
int number_of(const Device& device) { return &device - devices.data(); }

void require_not_recording(const Call& call) {
  require(!call.device.recording, "nothing may wait, allocate or load while a graph is recorded");
}

void require_memory(const Call& call, Address address, std::size_t bytes) {
  require(holds(call.device.memory, address, bytes), "an array must lie in one allocation of the current device");
}

API std::size_t simulatedCount(const char* name, std::size_t length) {
  const std::lock_guard lock(everything);
  return devices.at(0).counts[{name, length}];
}

API int cuGetErrorString(int result, const char** text) {
  *text = result == OUT_OF_MEMORY ? "out of memory" : "a simulated failure";
  return SUCCESS;
}

API int cuDriverGetVersion(int* version) { return *version = setting("DRIVER", 13000), SUCCESS; }
API int cuInit(unsigned) { return setting("START", devices.empty() ? NO_DEVICE : SUCCESS); }
API int cuDeviceGetCount(int* count) { return *count = devices.size(), SUCCESS; }
API int cuDeviceGet(int* device, int number) { return *device = number, SUCCESS; }
API int cuDeviceGetName(char* name, int room, int) { return std::snprintf(name, room, "Simulated GPU"), SUCCESS; }
API int cuDevicePrimaryCtxRetain(Device** context, int device) { return *context = &devices.at(device), SUCCESS; }

API int cuDeviceGetAttribute(int* value, int attribute, int) {
  enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
  require(attribute == CAPABILITY_MAJOR || attribute == CAPABILITY_MINOR, "only the capability is simulated");
  return *value = attribute == CAPABILITY_MAJOR ? 9 : 0, SUCCESS;
}

API int cuCtxSetCurrent(Device* context) {
  const Inside inside;
  return current = context, SUCCESS;
}

// An allocation ends right before a page that faults.
API int cuMemAlloc_v2(Address* address, std::size_t bytes) {
  const Call call;
  require_not_recording(call);
  require(bytes > 0, "an allocation must not be empty");
  if (bytes > free_bytes(call.device)) return OUT_OF_MEMORY;
  const std::size_t room = rounded_up(bytes, PAGE);
  auto* pages = static_cast<char*>(mmap(nullptr, room + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (pages == MAP_FAILED || mprotect(pages, room, PROT_READ | PROT_WRITE) != 0) return OUT_OF_MEMORY;
  std::memset(pages, 0xff, room);
  *address = Address(pages + room - rounded_up(bytes, ALIGNMENT));
  call.device.memory[*address] = bytes;
  call.device.allocated += bytes;
  return SUCCESS;
}

// Work that still waits in the stream then faults.
API int cuMemFree_v2(Address address) {
  const Call call;
  require_not_recording(call);
  const auto freed = call.device.memory.extract(address);
  require(bool(freed), "only an allocation can be freed");
  call.device.allocated -= freed.mapped();
  return munmap(reinterpret_cast<void*>(address - address % PAGE), rounded_up(freed.mapped(), PAGE) + PAGE);
}

API int cuMemHostAlloc(void** memory, std::size_t bytes, unsigned) {
  const Call call;
  require_not_recording(call);
  pinned[Address(*memory = std::malloc(bytes))] = bytes;
  return SUCCESS;
}

API int cuMemcpyHtoDAsync_v2(Address to, Address from, std::size_t bytes, Device* stream) {
  const Call call;
  require(holds(pinned, from, bytes), "a copy from the host starts in pinned memory");
  require_memory(call, to, bytes);
  return copy(call, stream, to, from, bytes);
}

API int cuMemcpyDtoHAsync_v2(Address to, Address from, std::size_t bytes, Device* stream) {
  const Call call;
  require(holds(pinned, to, bytes), "a copy to the host ends in pinned memory");
  require_memory(call, from, bytes);
  return copy(call, stream, to, from, bytes);
}

API int cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, Device* stream) {
  const Call call;
  require_memory(call, to, bytes);
  require_memory(call, from, bytes);
  return copy(call, stream, to, from, bytes);
}

API int cuMemsetD8Async(Address at, unsigned char value, std::size_t bytes, Device* stream) {
  const Call call;
  require_memory(call, at, bytes);
  enqueue(call, stream, [=] { std::memset(reinterpret_cast<void*>(at), value, bytes); });
  return SUCCESS;
}

API int cuStreamCreate(Device** stream, unsigned) { return *stream = &Call().device, SUCCESS; }
API int cuStreamSynchronize(Device*) { return finish_stream(Call()), SUCCESS; }
API int cuEventCreate(Event** event, unsigned) { return *event = new Event{&Call().device, 0}, SUCCESS; }

API int cuEventRecord(Event* event, Device* stream) {
  const Call call;
  require_not_recording(call);
  require(event->device == stream, "an event belongs to one context");
  return event->after = stream->finished + stream->stream.size(), SUCCESS;
}

API int cuEventQuery(Event* event) {
  const Call call;
  require_not_recording(call);
  return !event->device->is_stuck && event->device->finished >= event->after ? SUCCESS : NOT_READY;
}

API int cuEventSynchronize(Event* event) {
  const Call call;
  require_not_recording(call);
  return event->device->run_until(event->after), SUCCESS;
}

API int cuStreamBeginCapture_v2(Device* stream, int) {
  const Call call;
  require_not_recording(call);
  if (names("UNRECORDABLE", __func__)) return CAPTURE_UNSUPPORTED;
  stream->recording = new Graph;
  stream->is_spoiled = false;
  stream->recorder = std::this_thread::get_id();
  return SUCCESS;
}

API int cuStreamEndCapture(Device* stream, Graph** graph) {
  const Call call;
  require(stream->recording && stream->recorder == std::this_thread::get_id(), "a recording ends where it began");
  *graph = spoils_recording(call, __func__) ? nullptr : stream->recording;
  stream->recording = nullptr;
  return *graph ? SUCCESS : CAPTURE_INVALIDATED;
}

API int cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, unsigned long long) {
  if (lacks_room(Call(), __func__)) return OUT_OF_MEMORY;
  return *instance = new Graph(*graph), SUCCESS;
}

API int cuGraphLaunch(Graph* instance, Device* stream) {
  const Call call;
  if (lacks_room(call, __func__)) return OUT_OF_MEMORY;
  count(call, "replays");
  enqueue(call, stream, [graph = *instance] {
    for (const auto& work : graph) work();
  });
  return SUCCESS;
}

API int cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
API int cuGraphExecDestroy(Graph* instance) { return delete instance, SUCCESS; }
