/** The C API of the llama.cpp that node-llama-cpp ships. The layouts are those of its llama.h, hence the pinned version. */
import { basename } from "node:path";
import koffi from "koffi";
import { getLlama } from "node-llama-cpp";

const fields = (type, names) => Object.fromEntries(names.split(" ").map((name) => [name, type]));

koffi.struct("ModelParams", {
  ...fields("void *", "devices tensor_buft_overrides"),
  ...fields("int", "n_gpu_layers split_mode load_mode lazy_mode main_gpu"),
  ...fields("void *", "tensor_split progress_callback progress_callback_user_data kv_overrides"),
  ...fields("bool", "vocab_only check_tensors use_extra_bufts no_host no_alloc load_mtp"),
});
koffi.struct("ContextParams", {
  ...fields("int", "n_ctx n_batch n_ubatch n_seq_max n_rs_seq n_outputs_max n_outputs_max_per_seq"),
  ...fields("int", "n_threads n_threads_batch ctx_type rope_scaling_type pooling_type attention_type flash_attn_type"),
  ...fields("float", "rope_freq_base rope_freq_scale yarn_ext_factor yarn_attn_factor yarn_beta_fast yarn_beta_slow"),
  yarn_orig_ctx: "int",
  defrag_thold: "float",
  ...fields("void *", "cb_eval cb_eval_user_data"),
  ...fields("int", "type_k type_v"),
  ...fields("void *", "abort_callback abort_callback_data"),
  ...fields("bool", "embeddings offload_kqv no_perf op_offload swa_full kv_unified"),
  ...fields("void *", "samplers n_samplers ctx_other"),
});
koffi.struct("Batch", { n_tokens: "int", ...fields("void *", "token embd pos n_seq_id seq_id logits") });
koffi.struct("ThreadParams", {
  cpumask: koffi.array("uint8", 512),
  ...fields("int", "n_threads prio poll"),
  ...fields("bool", "strict_cpu paused"),
});

const PROTOTYPES = {
  llama: [
    "ModelParams llama_model_default_params()",
    "ContextParams llama_context_default_params()",
    "void *llama_model_load_from_file(const char *, ModelParams)",
    "void *llama_init_from_model(void *, ContextParams)",
    "void llama_attach_threadpool(void *, void *, void *)",
    "int llama_decode(void *, Batch)",
    "void *llama_sampler_init_greedy()",
    "int llama_sampler_sample(void *, void *, int)",
    "void *llama_get_memory(void *)",
    "bool llama_memory_seq_rm(void *, int, int, int)",
    "void llama_memory_seq_cp(void *, int, int, int, int)",
  ],
  "ggml-base": ["ThreadParams ggml_threadpool_params_default(int)"],
  "ggml-cpu": ["void *ggml_threadpool_new(ThreadParams *)"],
};

/** node-llama-cpp loads its prebuilt libraries, and picks the build that suits this CPU. It may not fetch or compile. */
export async function loadLlama() {
  const { llamaCppRelease } = await getLlama({ gpu: false, build: "never", skipDownload: true });
  const { sharedObjects } = process.report.getReport();
  const pathOf = (name) =>
    sharedObjects.find((path) => new RegExp(`^(lib)?${name}(?!-addon|-common)`).test(basename(path)));
  const functions = Object.entries(PROTOTYPES).flatMap(([name, prototypes]) => {
    const library = koffi.load(pathOf(name));
    return prototypes.map((prototype) => [prototype.match(/(\w+)\(/)[1], library.func(prototype)]);
  });
  const facts = { release: llamaCppRelease.release, build: basename(pathOf("ggml-cpu")) };
  return { api: Object.fromEntries(functions), facts };
}
