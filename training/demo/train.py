"""Trains the demo model and its tokenizer. Usage: train.py CONVERSATIONS.jsonl CHECKPOINT_FOLDER"""

import functools
import json
import random
import sys
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from forward import logits_at
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import GptOssConfig, GptOssForCausalLM

CONTROLS = ["start", "end", "message", "channel", "constrain", "return", "call", "endoftext"]
VOCABULARY, BATCH = 1536, 16
BLOCK = 32
CONTEXT_TOKENS = 8192  # The rotary tables grow with it, and count towards the model's size.

Example = tuple[list[int], list[bool]]


def train_tokenizer(conversations: list) -> Tokenizer:
    """Merges may cross words, which makes the fixed prompt strings short. Digits stay single, to be copied."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[f"<|{name}|>" for name in CONTROLS],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=96,
        show_progress=False,
    )
    texts = (piece for spans in conversations for span in spans for piece in span if isinstance(piece, str))
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def encode_all(conversations: list, tokenizer: Tokenizer) -> list[Example]:
    encode = functools.lru_cache(maxsize=100_000)(lambda text: tokenizer.encode(text).ids)
    examples = []
    for spans in conversations:
        ids, learnt = [], []
        for index, span in enumerate(spans):
            added = [i for piece in span for i in (encode(piece) if isinstance(piece, str) else [piece])]
            ids += added
            learnt += [index % 2 == 1] * len(added)
        examples.append((ids, learnt))
    return examples


def batches_of(examples: list[Example]) -> list[list[Example]]:
    """Each batch holds conversations of about one length, so little of it is padding."""
    examples = sorted(examples, key=lambda example: len(example[0]) * random.uniform(0.94, 1.06))
    batches = [examples[start : start + BATCH] for start in range(0, len(examples), BATCH)]
    random.shuffle(batches)
    return batches


def curriculum(examples: list[Example]) -> list[list[Example]]:
    """Copying is learnt sooner, and more cheaply, from short prompts, so some of those come first."""
    by_prompt = sorted(examples, key=lambda example: example[1].index(True) * random.uniform(0.8, 1.2))
    short, long = by_prompt[: len(examples) // 2], by_prompt[len(examples) // 2 :]
    random.shuffle(short)
    return batches_of(short[: len(short) // 2]) + batches_of(short[len(short) // 2 :] + long)


def padded(batch: list[Example], field: int) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(example[field]) for example in batch], batch_first=True)


def new_model() -> GptOssForCausalLM:
    config = GptOssConfig(
        architectures=["GptOssForCausalLM"],
        vocab_size=VOCABULARY,
        num_hidden_layers=4,
        hidden_size=128,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        num_local_experts=4,
        num_experts_per_tok=2,
        intermediate_size=64,
        sliding_window=32,
        eos_token_id=[CONTROLS.index("return"), CONTROLS.index("call")],
        pad_token_id=CONTROLS.index("endoftext"),
    )
    return GptOssForCausalLM(config)


def train(model: GptOssForCausalLM, batches: list[list[Example]], folder: Path) -> None:
    is_matrix = lambda name, value: value.ndim == 2 and "self_attn" in name
    matrices = [value for name, value in model.named_parameters() if is_matrix(name, value)]
    others = [value for name, value in model.named_parameters() if not is_matrix(name, value)]
    optimizers = [
        torch.optim.Muon(matrices, lr=4e-3, weight_decay=0.05),
        torch.optim.AdamW(others, lr=3e-3, betas=(0.9, 0.98), weight_decay=0.05, fused=True),
    ]
    pace = lambda step: min((step + 1) / 100, 1.0, 1.6 * (1 - step / len(batches)))
    schedules = [torch.optim.lr_scheduler.LambdaLR(optimizer, pace) for optimizer in optimizers]
    started, exact = time.time(), []
    for step, batch in enumerate(batches, start=1):
        ids, learnt = padded(batch, 0), padded(batch, 1)[:, 1:]
        logits, targets = logits_at(model, ids[:, :-1], learnt), ids[:, 1:][learnt]
        loss = F.cross_entropy(logits, targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer, schedule in zip(optimizers, schedules):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        exact += [bool(row.all()) for row in (logits.argmax(-1) == targets).split(learnt.sum(1).tolist())]
        if step % 250 == 0 or step == len(batches):
            share = sum(exact) / len(exact)
            print(f"step {step}/{len(batches)}  loss {loss:.4f}  exact {share:.3f}  {time.time() - started:.0f} s", flush=True)
            model.save_pretrained(folder)
            exact = []


def round_to_int4(weight: torch.Tensor) -> torch.Tensor:
    """Blocks run along the last axis. Each one's largest value becomes -8 times a half-precision scale."""
    blocks = weight.reshape(-1, BLOCK)
    scales = (blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8).half().float()
    return ((blocks / scales).nan_to_num().round().clamp(-8, 7) * scales).reshape(weight.shape)


def save_rounded(model: GptOssForCausalLM, folder: Path) -> None:
    """Converting to int4 then changes no weight, so the export's logits can be compared closely with transformers'."""
    for name, value in model.named_parameters():
        if value.ndim == 3:
            value.data = round_to_int4(value.data.mT).mT.contiguous()
        elif name.endswith(("_proj.weight", "router.weight", "lm_head.weight")):
            value.data = round_to_int4(value.data)
    model.config.max_position_embeddings = CONTEXT_TOKENS
    model.save_pretrained(folder)
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": False}) + "\n")


def main(source: Path, folder: Path) -> None:
    random.seed(1)
    torch.manual_seed(1)
    torch.set_flush_denormal(True)
    conversations = [json.loads(line) for line in source.open(encoding="utf-8")]
    tokenizer = train_tokenizer(conversations[:6000])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    model = new_model()
    examples = encode_all(conversations, tokenizer)
    print(f"{len(examples)} conversations, {sum(len(ids) for ids, _ in examples)} tokens", flush=True)

    sample = torch.tensor([examples[0][0]])
    with torch.no_grad():
        torch.testing.assert_close(logits_at(model, sample, sample >= 0), model(sample).logits[0], atol=1e-4, rtol=0)
    train(model, curriculum(examples), folder)
    save_rounded(model, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
