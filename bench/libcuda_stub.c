// A stand-in for the CUDA driver, as far as Triton's launcher needs it. It is an H100 that enforces
// the documented limits of a launch and of a tensor map, and runs nothing.
#include <stdint.h>
#include <string.h>

enum { kSuccess = 0, kInvalidValue = 1 };

typedef struct {
  unsigned grid[3], block[3], shared;
  void* stream;
} Config;

// Where set, it sees each launch, and gives its status.
int (*observer)(const Config* config, void* function, void** parameters);

int cuLaunchKernelEx(const Config* config, void* function, void** parameters, void** extra) {
  const unsigned* grid = config->grid;
  if (grid[0] == 0 || grid[0] > INT32_MAX || grid[1] > 65535 || grid[2] > 65535 ||
      config->block[0] > 1024)
    return kInvalidValue;
  return observer ? observer(config, function, parameters) : kSuccess;
}

// The map is filled with its own arguments, so that equal maps mean equal requests.
int cuTensorMapEncodeTiled(void* map, int type, unsigned rank, void* base, const uint64_t* sizes,
                           const uint64_t* strides, const unsigned* box, const unsigned* steps,
                           int interleave, int swizzle, int promotion, int fill) {
  if (rank != 2 || (uintptr_t)map % 64 || (uintptr_t)base % 16 || strides[0] % 16 ||
      strides[0] >> 40)
    return kInvalidValue;
  for (unsigned axis = 0; axis < rank; ++axis) {
    if (!sizes[axis] || sizes[axis] > 1ull << 32 || !box[axis] || box[axis] > 256)
      return kInvalidValue;
  }
  const uint64_t words[16] = {(uintptr_t)base, sizes[0],  sizes[1], strides[0], box[0],
                              box[1],          steps[0],  steps[1], type,       interleave,
                              swizzle,         promotion, fill};
  memcpy(map, words, sizeof words);
  return kSuccess;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 16:  // processors
      return *value = 132, kSuccess;
    case 81:  // shared memory of a processor
      return *value = 228 * 1024, kSuccess;
    case 97:  // and of a block
      return *value = 227 * 1024, kSuccess;
    default:
      return *value = 65536, kSuccess;
  }
}

int cuModuleGetFunction(uintptr_t* function, void* module, const char* name) {
  static uintptr_t count;
  return *function = ++count, kSuccess;
}

// Attribute 0 is the most threads that a block may have.
int cuFuncGetAttribute(int* value, int attribute, void* function) {
  return *value = attribute == 0 ? 1024 : 0, kSuccess;
}

int cuPointerGetAttribute(uint64_t* on_device, int attribute, uint64_t pointer) {
  return *on_device = pointer, kSuccess;
}

int cuGetErrorString(int status, const char** text) { return *text = "invalid argument", kSuccess; }

#define GIVES(name, type, value) \
  int name(type* out, ...) { return *out = value, kSuccess; }
GIVES(cuCtxGetCurrent, uintptr_t, 1)
GIVES(cuModuleLoadData, uintptr_t, 1)
GIVES(cuCtxGetDevice, int, 0)
GIVES(cuDeviceGet, int, 0)
GIVES(cuDriverGetVersion, int, 13020)

#define SUCCEEDS(name) \
  int name() { return kSuccess; }
SUCCEEDS(cuCtxGetLimit)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxSetLimit)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuFuncSetCacheConfig)
SUCCEEDS(cuModuleUnload)
