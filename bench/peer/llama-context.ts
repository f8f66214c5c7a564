import koffi from "koffi";
import { ENCODINGS } from "../../test/support/models/gguf/encodings.ts";
import { loadLlama } from "./llama-api.ts";

/** A model and its cache in llama.cpp, with a pool of threads that lasts, as its own programs have. */
export async function openLlama({ modelPath, threads, slots, contextTokens, batchSize, ...settings }) {
  const { api, facts } = await loadLlama();
  const modelParams = {
    ...api.llama_model_default_params(),
    load_mode: Number(settings.mmap),
    use_extra_bufts: settings.repack,
  };
  const model = api.llama_model_load_from_file(modelPath, modelParams);
  const context =
    model &&
    api.llama_init_from_model(model, {
      ...api.llama_context_default_params(),
      n_ctx: slots * contextTokens,
      n_seq_max: slots,
      n_batch: batchSize,
      n_ubatch: batchSize,
      n_threads: threads,
      n_threads_batch: threads,
      flash_attn_type: Number(settings.flashAttention),
      type_k: ENCODINGS[settings.cacheType].id,
      type_v: ENCODINGS[settings.cacheType].id,
      kv_unified: settings.unifiedCache,
      swa_full: settings.fullWindows,
    });
  if (!context) throw new Error(`llama.cpp cannot run ${modelPath}.`);
  api.llama_attach_threadpool(context, api.ggml_threadpool_new(api.ggml_threadpool_params_default(threads)), null);
  const [memory, sampler] = [api.llama_get_memory(context), api.llama_sampler_init_greedy()];

  const [token, pos, logits] = [new Int32Array(batchSize), new Int32Array(batchSize), new Int8Array(batchSize)];
  // Each token points to the list of its sequences, which is always a list of one.
  const [n_seq_id, seq_id] = [new Int32Array(batchSize).fill(1), new BigUint64Array(batchSize)];
  const lists = Array.from({ length: slots }, (_, id) => {
    const list = koffi.alloc("int", 1);
    koffi.encode(list, "int", id);
    return koffi.address(list);
  });

  return {
    facts,
    /** Computes slices of sequences in one batch. Gives, for each, the rows of logits that its last `rows` ids have. */
    decode(slices) {
      let n_tokens = 0;
      const rowsOfSlices = slices.map(({ id, position, ids, rows }) => {
        for (let at = 0; at < ids.length; at += 1, n_tokens += 1) {
          token[n_tokens] = ids[at];
          pos[n_tokens] = position + at;
          seq_id[n_tokens] = lists[id];
          logits[n_tokens] = Number(at >= ids.length - rows);
        }
        return Array.from({ length: rows }, (_, at) => n_tokens - rows + at);
      });
      const status = api.llama_decode(context, { n_tokens, token, embd: null, pos, n_seq_id, seq_id, logits });
      if (status !== 0) throw new Error(`llama_decode failed with status ${status}.`);
      return rowsOfSlices;
    },
    sample: (row) => api.llama_sampler_sample(sampler, context, row),
    truncate(id, tokens) {
      if (!api.llama_memory_seq_rm(memory, id, tokens, -1)) throw new Error("llama.cpp cannot rewind its cache.");
    },
    copyFirstToOthers() {
      for (let id = 1; id < slots; id += 1) api.llama_memory_seq_cp(memory, 0, id, -1, -1);
    },
  };
}
