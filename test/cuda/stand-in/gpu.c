#include "gpu.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Addresses are never used twice, so this must hold all that a process ever allocates. It takes no memory. */
#define ADDRESS_SPACE_BYTES ((size_t)1 << 42)
/* cudaMalloc's alignment. */
#define ALIGNMENT_BYTES 512

struct allocation {
  void *address;
  size_t bytes;
  struct allocation *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct counters *counters;
static struct allocation *allocations;
static char *address_space;
static size_t next_offset;
static size_t live_bytes;

static void *map_or_abort(size_t bytes, int protection, int flags, int file) {
  void *address = mmap(NULL, bytes, protection, flags, file, 0);
  if (address != MAP_FAILED) return address;
  perror("stand-in CUDA: mmap");
  abort();
}

__attribute__((constructor)) static void start(void) {
  const char *path = getenv("STAND_IN_COUNTERS");
  int file = path ? open(path, O_RDWR) : -1;
  counters = map_or_abort(sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED | (path ? 0 : MAP_ANONYMOUS), file);
  if (path) close(file);
  address_space = map_or_abort(ADDRESS_SPACE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

struct counters *gpu_counters(void) { return counters; }

long gpu_setting(const char *name, long fallback) {
  const char *text = getenv(name);
  return text ? atol(text) : fallback;
}

int gpu_major(void) { return gpu_setting("STAND_IN_CAPABILITY", 89) / 10; }
int gpu_minor(void) { return gpu_setting("STAND_IN_CAPABILITY", 89) % 10; }
int gpu_cuda_version(void) { return gpu_setting("STAND_IN_CUDA", 13000); }
size_t gpu_total_bytes(void) { return gpu_setting("STAND_IN_FREE_MB", 80000) * 1000000; }
size_t gpu_free_bytes(void) { return gpu_total_bytes() - live_bytes; }

void *gpu_allocate(size_t wanted_bytes) {
  size_t bytes = (wanted_bytes / ALIGNMENT_BYTES + 1) * ALIGNMENT_BYTES;
  void *address = NULL;
  pthread_mutex_lock(&lock);
  if (bytes > gpu_free_bytes()) {
    counters->refused_allocations += 1;
  } else {
    address = address_space + next_offset;
    next_offset += bytes;
    live_bytes += bytes;
    if (live_bytes > counters->peak_bytes) counters->peak_bytes = live_bytes;
    struct allocation *entry = malloc(sizeof *entry);
    *entry = (struct allocation){address, bytes, allocations};
    allocations = entry;
  }
  pthread_mutex_unlock(&lock);
  return address;
}

void gpu_free(void *address) {
  pthread_mutex_lock(&lock);
  struct allocation **link = &allocations;
  while (*link && (*link)->address != address) link = &(*link)->next;
  struct allocation *entry = *link;
  if (entry) {
    live_bytes -= entry->bytes;
    *link = entry->next;
    free(entry);
  }
  pthread_mutex_unlock(&lock);
}

int gpu_owns(const void *address) { return (uintptr_t)address - (uintptr_t)address_space < ADDRESS_SPACE_BYTES; }
