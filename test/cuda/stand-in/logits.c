#include "logits.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

/* Outside the reply, these ordinary tokens are equally likely. So text does not repeat, and nothing is drafted. */
#define FIRST_LIKELY_ID 100
#define LAST_LIKELY_ID 1499
#define HALF_HUNDRED 0x5640
/* No step has more ids. A longer upload is a weight, whose pages need not be touched. */
#define MAX_IDS 4096

static int64_t step_ids[MAX_IDS];
static size_t step_length;
static int is_replayed;

/* The token that follows `id` in the reply, or -1. */
static long next_in_reply(int64_t id) {
  char *rest = getenv("STAND_IN_REPLY");
  while (rest && *rest) {
    long token = strtol(rest, &rest, 10);
    if (*rest == ',') rest += 1;
    if (token == id && *rest) return strtol(rest, NULL, 10);
  }
  return -1;
}

void note_upload(const void *source, size_t bytes) {
  if (step_length > 0 || bytes > sizeof step_ids) return;
  memcpy(step_ids, source, bytes);
  step_length = bytes / sizeof *step_ids;
}

void note_replay(void) { is_replayed = 1; }

static void make_up_row(uint16_t *logits, long next_id) {
  if (next_id >= 0) {
    logits[next_id] = HALF_HUNDRED;
    return;
  }
  for (size_t id = FIRST_LIKELY_ID; id <= LAST_LIKELY_ID; id++) logits[id] = HALF_HUNDRED;
}

void make_up_result(void *target, size_t bytes) {
  memset(target, 0, bytes);
  size_t vocabulary = gpu_setting("STAND_IN_VOCABULARY", 201088);
  size_t row_bytes = vocabulary * sizeof(uint16_t);
  if (bytes % row_bytes != 0) return;
  size_t rows = bytes / row_bytes;
  for (size_t row = 0; row < rows; row++) {
    /* With one run, the rows are those of the step's last ids. */
    long next_id = rows <= step_length ? next_in_reply(step_ids[step_length - rows + row]) : -1;
    make_up_row((uint16_t *)target + row * vocabulary, next_id);
  }
  if (is_replayed && rows > gpu_counters()->most_replayed_rows) gpu_counters()->most_replayed_rows = rows;
  is_replayed = 0;
  step_length = 0;
}
