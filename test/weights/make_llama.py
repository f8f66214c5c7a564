"""Writes fixtures/llama: a tiny random Llama checkpoint, and the logits that transformers computes from it."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM

FOLDER = Path(__file__).parent / "fixtures" / "llama"
CONFIG = {
    "model_type": "llama",
    "hidden_act": "silu",
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "vocab_size": 32,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100.0,
}

torch.manual_seed(1)
model = LlamaForCausalLM(LlamaConfig(**{key: value for key, value in CONFIG.items() if key != "model_type"}))
for value in model.parameters():
    # Sixteen levels, the lowest in every block, so that neither int4 nor int8 rounds anything.
    levels = torch.randint(-7, 8, value.shape)
    levels[..., ::32] = -8
    value.data = levels / 32 if value.ndim == 2 else 1 + levels / 32
ids = torch.randint(32, (1, 40))
FOLDER.mkdir(parents=True, exist_ok=True)
save_file({name: value.bfloat16() for name, value in model.state_dict().items()}, FOLDER / "model.safetensors")
(FOLDER / "config.json").write_text(json.dumps(CONFIG) + "\n")
logits = [round(logit, 4) for logit in model(ids).logits[0, -1].tolist()]
(FOLDER / "expected.json").write_text(json.dumps({"ids": ids[0].tolist(), "logits": logits}) + "\n")
