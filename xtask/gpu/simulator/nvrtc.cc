// NVRTC, by way of the host's C++ compiler. `KERNEL_COMPILER` is its command, with the prelude.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "image.h"
#include "simulator.h"

enum Result { SUCCESS = 0, COMPILATION = 6 };

struct Program {
  std::string source, log, image;
};

// A GPU faults on a misaligned load too. The rest are faults of the kernel's that a GPU would not show.
static const std::string FLAGS =
    " -std=c++17 -O1 -w -pipe -shared -fPIC -fvisibility=hidden -fno-exceptions -fno-strict-aliasing -nostdlib"
    " -fsanitize=alignment,bounds,signed-integer-overflow -fsanitize-undefined-trap-on-error";

// NVRTC fuses products with sums unless it is told not to.
static const std::string FUSING = " -O2 -march=native -ffp-contract=fast", NOT_FUSING = " -ffp-contract=off";

static std::string entries(const std::string& source) {
  const std::string mark = "\nKERNEL ";
  std::string lines;
  for (auto at = source.find(mark); at != std::string::npos; at = source.find(mark, at)) {
    at += mark.size();
    lines += "\nENTRY(" + source.substr(at, source.find('(', at) - at) + ")";
  }
  return lines;
}

API int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0, SUCCESS; }
API const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
API int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, SUCCESS; }
API int nvrtcGetSupportedArchs(int* capabilities) { return *capabilities = 90, SUCCESS; }

API int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
  *program = new Program{source, "", ""};
  // What mxrs asks for when an array has more than a billion elements.
  const std::string narrow = "typedef int Index;\ntypedef unsigned int Count;\n";
  if (setting("WIDE_INDICES", 0)) {
    require((*program)->source.compare(0, narrow.size(), narrow) == 0, "a kernel starts with the types of its indices");
    (*program)->source.replace(0, narrow.size(), "typedef long long Index;\ntypedef unsigned long long Count;\n");
  }
  return SUCCESS;
}

API int nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }

API int nvrtcCompileProgram(Program* program, int count, const char** options) {
  const Inside inside;
  const bool fuses = std::find(options, options + count, std::string("--fmad=false")) == options + count;
  const Temporary source(program->source + entries(program->source)), object, log;
  const auto quoted = [](const Temporary& file) { return " '" + file.path.string() + "'"; };
  const auto flags = FLAGS + (fuses ? FUSING : NOT_FUSING);
  const auto command = KERNEL_COMPILER + flags + " -x c++" + quoted(source) + " -lgcc -o" + quoted(object);
  const bool failed = std::system((command + " 2>" + quoted(log)).c_str()) != 0;
  const std::string code = object.content();
  const ImageHeader header{program->source.size(), code.size()};
  program->image = std::string(reinterpret_cast<const char*>(&header), sizeof header) + program->source + code;
  program->log = log.content();
  return failed ? COMPILATION : SUCCESS;
}

API int nvrtcGetProgramLogSize(Program* program, std::size_t* size) { return *size = program->log.size() + 1, SUCCESS; }
API int nvrtcGetProgramLog(Program* program, char* log) { return std::strcpy(log, program->log.c_str()), SUCCESS; }
API int nvrtcGetCUBINSize(Program* program, std::size_t* size) { return *size = program->image.size(), SUCCESS; }
API int nvrtcGetCUBIN(Program* program, char* image) { return program->image.copy(image, std::string::npos), SUCCESS; }
API int nvrtcGetPTXSize(Program* program, std::size_t* size) { return nvrtcGetCUBINSize(program, size); }
API int nvrtcGetPTX(Program* program, char* image) { return nvrtcGetCUBIN(program, image); }
