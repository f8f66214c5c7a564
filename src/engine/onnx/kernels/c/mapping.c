/* Weights stay in their files. Their pages are the system's own cache of the file, so processes share them. */
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#define SMALLEST_PAGE_BYTES 4096

/* NULL if it fails. Nothing is read yet. */
void *map_file(int file, size_t bytes) {
  void *start = mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
  /* Only advice. Where the file system has such pages, a step spends less time on translating addresses. */
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return start;
}

/* Brings weights in from front to back, which a disk does far sooner than in the order in which experts are chosen. */
void load_pages(const volatile uint8_t *start, size_t bytes) {
  for (size_t at = 0; at < bytes; at += SMALLEST_PAGE_BYTES) (void)start[at];
}

void unmap_file(void *start, size_t bytes) { munmap(start, bytes); }
