"""Prints what transformers' gpt-oss computes for the demo checkpoint, as the fixture that the engine is tested against.

Usage: reference.py CHECKPOINT_FOLDER
"""

import json
import sys

import torch
from transformers import GptOssForCausalLM

LENGTH = 300
POSITIONS = [0, 1, 30, 31, 32, 33, 64, 127, 128, 200, 299]  # Either side of the window, and of a prefill chunk.
STRIDE = 8

model = GptOssForCausalLM.from_pretrained(sys.argv[1], attn_implementation="eager")
ids = torch.randint(model.config.vocab_size, (1, LENGTH), generator=torch.Generator().manual_seed(1))
with torch.no_grad():
    logits = model(ids).logits[0]
rows = [{"position": at, "logits": [round(x, 5) for x in logits[at, ::STRIDE].tolist()]} for at in POSITIONS]
print(json.dumps({"ids": ids[0].tolist(), "stride": STRIDE, "rows": rows}, separators=(",", ":")))
