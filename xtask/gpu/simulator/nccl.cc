// NCCL's sum over the processes of one machine, through files in a folder that the job's id names.

#include <cstring>
#include <thread>
#include <utility>

#include "image.h"
#include "matrix.h"

enum Result { SUCCESS = 0, INVALID_USAGE = 5, REMOTE_ERROR = 6, IN_PROGRESS = 7 };
// What `SIMULATED_NETWORK` does to a job.
enum Network { WORKS, FAILS_IN_A_SUM, IS_SILENT_IN_A_SUM, IS_SILENT_AT_THE_START };
enum Type { FLOAT32 = 7, FLOAT64 = 8 };
enum Operation { SUM = 0 };

struct UniqueId {
  char folder[128];
};

struct Config {
  std::size_t size;
  unsigned magic, version;
  int blocking;
};

struct Communicator {
  std::filesystem::path folder;
  int ranks, rank, round = 0;
  // A call only begins its work, which is done some time after `state` has first been asked for.
  std::vector<std::function<void()>> sums = {};
  Device* stream = nullptr;
  int state = IN_PROGRESS, outcome = SUCCESS, questions = 0;

  std::vector<std::string> gather(const std::string& own) {
    const auto file = [&](int rank) { return folder / (std::to_string(round) + "-" + std::to_string(rank)); };
    std::ofstream(file(rank) += ".part") << own;
    std::filesystem::rename(file(rank) += ".part", file(rank));
    std::vector<std::string> all;
    for (int other = 0; other < ranks; ++other) {
      while (!std::filesystem::exists(file(other))) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      std::ostringstream content;
      content << std::ifstream(file(other)).rdbuf();
      all.push_back(content.str());
    }
    return ++round, all;
  }
};

API const char* ncclGetErrorString(int result) { return result == REMOTE_ERROR ? "remote error" : "invalid usage"; }

API int ncclGetUniqueId(UniqueId* id) {
  const auto folder = std::filesystem::temp_directory_path() / ("nccl-" + std::to_string(getpid()));
  std::filesystem::create_directory(folder);
  std::snprintf(id->folder, sizeof id->folder, "%s", folder.c_str());
  return SUCCESS;
}

// Like the real one, it refuses two ranks on one GPU.
API int ncclCommInitRankConfig(Communicator** communicator, int ranks, UniqueId id, int rank, const Config* config) {
  const Call call;
  require_not_recording(call);
  require(config->magic == 0xcafebeef && config->size >= sizeof(Config) && config->version >= 21400,
          "a configuration has its marks");
  require(config->blocking == 0, "a call that blocks would never return from a network that is silent");
  *communicator = new Communicator{id.folder, ranks, rank};
  auto devices = (*communicator)->gather(std::to_string(number_of(call.device)));
  std::sort(devices.begin(), devices.end());
  if (std::unique(devices.begin(), devices.end()) != devices.end()) (*communicator)->outcome = INVALID_USAGE;
  if (setting("NETWORK", WORKS) == IS_SILENT_AT_THE_START) (*communicator)->outcome = IN_PROGRESS;
  return IN_PROGRESS;
}

// Sums run as soon as they are launched, since the other ranks cannot make this stream go on.
API int ncclCommGetAsyncError(Communicator* communicator, int* state) {
  const Call call;
  const long network = setting("NETWORK", WORKS);
  if (++communicator->questions == 2) {
    communicator->state = communicator->outcome;
    if (!communicator->sums.empty() && network != WORKS) {
      set_stuck(call, true);
    } else if (!communicator->sums.empty()) {
      for (auto& sum : std::exchange(communicator->sums, {})) enqueue(call, communicator->stream, sum);
      finish_stream(call);
    }
  } else if (communicator->questions == 9 && !communicator->sums.empty() && network == FAILS_IN_A_SUM) {
    communicator->state = REMOTE_ERROR;
  }
  return *state = communicator->state, SUCCESS;
}

API int ncclCommAbort(Communicator* communicator) { return set_stuck(Call(), false), delete communicator, SUCCESS; }

API int ncclAllReduce(Address own, Address sums, std::size_t count, Type type, Operation operation,
                      Communicator* communicator, Device* stream) {
  const Call call;
  require((type == FLOAT32 || type == FLOAT64) && operation == SUM, "only such sums are simulated");
  const Number number = type == FLOAT32 ? Number::FLOAT : Number::DOUBLE;
  const std::size_t bytes = count * size_of(number);
  require_memory(call, own, bytes);
  require_memory(call, sums, bytes);
  require(communicator->state == SUCCESS || !communicator->sums.empty(), "a communicator must be ready for a call");
  communicator->state = IN_PROGRESS, communicator->questions = 0, communicator->stream = stream;
  communicator->sums.push_back([=] {
    const auto all = communicator->gather({reinterpret_cast<const char*>(own), bytes});
    std::memset(reinterpret_cast<void*>(sums), 0, bytes);
    with_types(number, [&](auto, auto zero) {
      using N = decltype(zero);
      for (const std::string& terms : all) {
        require(terms.size() == bytes, "the ranks' counts must agree");
        for (std::size_t at = 0; at < count; ++at) reinterpret_cast<N*>(sums)[at] += reinterpret_cast<const N*>(terms.data())[at];
      }
    });
  });
  return SUCCESS;
}

API int ncclGroupStart() { return SUCCESS; }
API int ncclGroupEnd() { return IN_PROGRESS; }
