/* Kernels compute nothing, so what the host reads from the device is made up. */
#include <stddef.h>

/* A step uploads its ids before anything else. They are kept until its logits are read. */
void note_upload(const void *source, size_t bytes);
/* Whole rows of float16 logits get values that can be sampled from. All else reads as zeros. */
void make_up_result(void *target, size_t bytes);
/* The next logits come from a replayed graph. */
void note_replay(void);
