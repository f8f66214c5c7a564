"""Exports a checkpoint with onnxruntime-genai's builder, the tool behind the published gpt-oss exports.

Usage: export.py CHECKPOINT_FOLDER MODEL_FOLDER [BUILDER_OPTION=VALUE ...]

The checkpoint's matrices are first rounded to four bits, in place. The builder's own quantisation then changes
nothing, so the checkpoint and the export hold the same weights, and their logits can be compared closely.
"""

import os

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import json
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import onnxruntime_genai
import torch
from transformers import GptOssForCausalLM

BLOCK = 32
CONTEXT_TOKENS = 8192  # The rotary tables grow with it, and count towards the model's size.
OPTIONS = {"hf_token": "false", "prune_lm_head": "true", "windowed_kv_cache": "false", "accuracy_level": "1"}


def round_to_int4(weight: torch.Tensor) -> torch.Tensor:
    """Blocks run along the last axis. Each one's largest value becomes -8 times a half-precision scale."""
    blocks = weight.reshape(-1, BLOCK)
    scales = (blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8).half().float()
    return ((blocks / scales).nan_to_num().round().clamp(-8, 7) * scales).reshape(weight.shape)


def round_checkpoint(folder: Path) -> GptOssForCausalLM:
    model = GptOssForCausalLM.from_pretrained(folder)
    for name, value in model.named_parameters():
        if value.ndim == 3:
            value.data = round_to_int4(value.data.mT).mT.contiguous()
        elif name.endswith(("_proj.weight", "router.weight", "lm_head.weight")):
            value.data = round_to_int4(value.data)
    model.config.max_position_embeddings = CONTEXT_TOKENS
    model.save_pretrained(folder)
    return model


def build(model: GptOssForCausalLM, checkpoint: Path, output: Path, options: dict[str, str]) -> None:
    builder_folder = Path(onnxruntime_genai.__file__).parent / "models"
    sys.path.insert(0, str(builder_folder))
    from builders.gptoss import GPTOSSModel

    # The builder looks for experts stored as MXFP4, only to decode them. Ours are floats already.
    def float_experts(_self: GPTOSSModel, layer: int, decode: bool) -> tuple[torch.Tensor, torch.Tensor]:
        experts = model.model.layers[layer].mlp.experts
        return experts.gate_up_proj.data.mT.contiguous(), experts.down_proj.data.mT.contiguous()

    GPTOSSModel.load_mxfp4_experts = float_experts
    sys.argv = ["builder", "-i", str(checkpoint), "-o", str(output), "-c", str(output / "cache"), "-p", "int4"]
    sys.argv += ["-e", options.pop("provider", "cpu"), "--extra_options", *(f"{k}={v}" for k, v in options.items())]
    runpy.run_path(str(builder_folder / "builder.py"), run_name="__main__")


def main(checkpoint: Path, folder: Path, options: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        build(round_checkpoint(checkpoint), checkpoint, Path(scratch), OPTIONS | options)
        for name in ["model.onnx", "model.onnx.data", "genai_config.json"]:
            shutil.copyfile(Path(scratch) / name, folder / name)
    shutil.copyfile(checkpoint / "tokenizer.json", folder / "tokenizer.json")
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": False}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), dict(option.split("=") for option in sys.argv[3:]))
