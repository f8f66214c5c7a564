"""Writes fixtures/: tiny random checkpoints, and the logits that transformers computes after loading them.

Needs the packages of training/demo/requirements.txt.
"""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

FIXTURES = Path(__file__).parent / "fixtures"
LENGTH = 40
POSITIONS = [0, 7, 8, 23, 39]  # Either side of the window.
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "vocab_size": 32,
    "rms_norm_eps": 1e-5,
}
STRETCH = {"factor": 4.0, "original_max_position_embeddings": 16}
GPT_OSS = {"model_type": "gpt_oss", "head_dim": 32, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8}
YARN = {"rope_type": "yarn", "beta_fast": 2.0, "beta_slow": 0.5, **STRETCH}
CONFIGS = {
    "gpt-oss": {**GPT_OSS, "rope_parameters": {**YARN, "truncate": False, "rope_theta": 100.0}},
    "gpt-oss-mxfp4": {**GPT_OSS, "rope_theta": 100.0, "rope_scaling": {**YARN, "truncate": False}},
    "llama": {"model_type": "llama", "rope_theta": 100.0},
    "llama3": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_theta": 100.0,
        "rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 2.0, **STRETCH},
    },
    "mistral": {"model_type": "mistral", "sliding_window": 8, "rope_scaling": {"type": "linear", "factor": 4.0}},
    "qwen2": {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
    "qwen3": {
        "model_type": "qwen3",
        "head_dim": 32,
        "tie_word_embeddings": True,
        "rope_parameters": {**YARN, "rope_theta": 100.0},
    },
}
DTYPES = {"mistral": torch.float16}


def random_weight(name: str, shape: torch.Size) -> torch.Tensor:
    """Sixteen levels, the lowest in every block of 32, so that neither int4 nor int8 rounds anything."""
    levels = torch.randint(-7, 8, shape)
    (levels.mT if len(shape) == 3 else levels)[..., ::32] = -8
    return 1 + levels / 32 if name.endswith("norm.weight") else levels / (4 if name.endswith("sinks") else 32)


def pack_experts(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Replaces the experts with random MXFP4 ones. `tensors` gets what transformers decodes those to."""
    stored = dict(tensors)
    for name in [name for name in tensors if tensors[name].ndim == 3]:
        experts, columns, rows = stored.pop(name).shape
        blocks = torch.randint(256, (experts, rows, columns // 32, 16), dtype=torch.uint8)
        scales = torch.randint(121, 124, blocks.shape[:-1], dtype=torch.uint8)
        stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        tensors[name] = convert_moe_packed_tensors(blocks, scales).contiguous()
    return stored


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value) + "\n")


def write_fixture(name: str, config: dict) -> None:
    torch.manual_seed(1)
    folder = FIXTURES / name
    folder.mkdir(parents=True)
    write_json(folder / "config.json", config)
    shapes = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder)).named_parameters()
    tensors = {key: random_weight(key, value.shape).to(DTYPES.get(name, torch.bfloat16)) for key, value in shapes}
    stored = pack_experts(tensors) if name.endswith("mxfp4") else tensors
    save_file(tensors, folder / "model.safetensors")

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    ids = torch.randint(config["vocab_size"], (1, LENGTH))
    logits = model(ids).logits[0]
    rows = [{"position": at, "logits": [round(logit, 5) for logit in logits[at].tolist()]} for at in POSITIONS]
    write_json(folder / "expected.json", {"ids": ids[0].tolist(), "rows": rows})

    if stored is not tensors:
        # As the published gpt-oss is: packed, and in shards.
        (folder / "model.safetensors").unlink()
        places = {key: f"model-0000{at % 2}-of-00001.safetensors" for at, key in enumerate(stored)}
        for shard in set(places.values()):
            save_file({key: stored[key] for key in stored if places[key] == shard}, folder / shard)
        write_json(folder / "model.safetensors.index.json", {"weight_map": places})
        write_json(folder / "config.json", {**config, "quantization_config": {"quant_method": "mxfp4"}})


shutil.rmtree(FIXTURES, ignore_errors=True)
for fixture, fields in CONFIGS.items():
    write_fixture(fixture, SHAPE | fields)
