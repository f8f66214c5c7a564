/* Reads each token's embedding from the checkpoint. Mapped, the table would come to take a gigabyte, for 6 kB a token.
 */
#include <unistd.h>

#include "kernels.h"

const char *run_embedding(const void *settings, const Call *call) {
  const Embedding *table = settings;
  const int64_t *ids = call->inputs[0];
  uint16_t row[table->columns];
  for (size_t token = 0; token < call->tokens; token++) {
    size_t id = (size_t)ids[token];
    if (id >= table->rows) return "a token's id is outside the vocabulary";
    ssize_t bytes = pread(table->file, row, sizeof row, (off_t)(table->offset + id * sizeof row));
    if (bytes != (ssize_t)sizeof row) return "the checkpoint's embeddings cannot be read";
    for (size_t at = 0; at < table->columns; at++) {
      /* A bfloat16 is the top half of a float. */
      uint32_t bits = (uint32_t)row[at] << 16;
      memcpy(call->output + token * table->columns + at, &bits, sizeof bits);
    }
  }
  return NULL;
}
