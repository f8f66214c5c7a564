"""gpt-oss's forward pass over transformers' parameters, arranged to train quickly on a CPU."""

import torch
import torch.nn.functional as F
from transformers import GptOssForCausalLM

SINK_LANES = 8


def rotate(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


def attend(attention: torch.nn.Module, x: torch.Tensor, rope: tuple, mask: torch.Tensor) -> torch.Tensor:
    batch, length, _ = x.shape
    size, groups = attention.head_dim, attention.num_key_value_groups

    def heads(projection: torch.nn.Module) -> torch.Tensor:
        return projection(x).view(batch, length, -1, size).transpose(1, 2)

    query = rotate(heads(attention.q_proj), *rope) * attention.scaling
    key = rotate(heads(attention.k_proj), *rope).repeat_interleave(groups, dim=1)
    value = heads(attention.v_proj).repeat_interleave(groups, dim=1)
    # The sink becomes one more key with a zero value, scored in spare lanes, so that the fused kernel can run it.
    sink = F.pad(attention.sinks.view(1, -1, 1, 1).expand(batch, -1, 1, 1), (size, SINK_LANES - 1))
    query = F.pad(query, (0, SINK_LANES), value=1.0)
    key = torch.cat([sink, F.pad(key, (0, SINK_LANES))], dim=2)
    value = F.pad(value, (0, SINK_LANES, 1, 0))
    mixed = F.scaled_dot_product_attention(query, key, value, attn_mask=F.pad(mask, (1, 0), value=True), scale=1.0)
    return attention.o_proj(mixed[..., :size].transpose(1, 2).reshape(batch, length, -1))


def mix_experts(mlp: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
    scores, chosen = F.linear(x, mlp.router.weight, mlp.router.bias).topk(mlp.router.top_k, dim=-1)
    shares, experts, total = scores.softmax(dim=-1), mlp.experts, torch.zeros_like(x)
    for index in range(experts.num_experts):
        rows, ranks = torch.where(chosen == index)
        weight, bias = experts.gate_up_proj[index], experts.gate_up_proj_bias[index]
        inputs = x.index_select(0, rows)
        gate = torch.addmm(bias[::2], inputs, weight[:, ::2]).clamp(max=experts.limit)
        up = torch.addmm(bias[1::2], inputs, weight[:, 1::2]).clamp(-experts.limit, experts.limit)
        hidden = (up + 1) * F.silu(gate * experts.alpha) / experts.alpha
        output = torch.addmm(experts.down_proj_bias[index], hidden, experts.down_proj[index])
        total.index_add_(0, rows, output * shares[rows, ranks, None])
    return total


def logits_at(model: GptOssForCausalLM, ids: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """The logits of the positions where `wanted` is true."""
    body, config = model.model, model.config
    x = body.embed_tokens(ids)
    positions = torch.arange(ids.shape[1])
    rope = tuple(table[0, :, : config.head_dim // 2] for table in body.rotary_emb(x, positions[None]))
    distance = positions[:, None] - positions[None]
    masks = {"full_attention": distance >= 0, "sliding_attention": (distance >= 0) & (distance < config.sliding_window)}
    for layer, kind in zip(body.layers, config.layer_types):
        x = x + attend(layer.self_attn, layer.input_layernorm(x), rope, masks[kind])
        if layer is body.layers[-1]:
            x = x[wanted]
        x = x + mix_experts(layer.mlp, layer.post_attention_layernorm(x).flatten(0, -2)).view_as(x)
    return model.lm_head(body.norm(x))
