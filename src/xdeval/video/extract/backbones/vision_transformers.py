"""SigLIP's and X-CLIP's picture encoders, from their files in Hugging Face's format.

Transformers gives the same rows, but takes longer to import than these take over a short clip.

SigLIP: Zhai et al., "Sigmoid Loss for Language Image Pre-Training", ICCV 2023.
X-CLIP: Ni et al., "Expanding Language-Image Pretrained Models for General Video Recognition",
ECCV 2022.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from xdeval.accel.frozen import Activation, FullyConnected
from xdeval.arrays import Array
from xdeval.detectors.checkpoints import read_tensors
from xdeval.hub import Snapshot, reading_model
from xdeval.video.extract.backbones.base import Weights

# What a config.json leaves out has these values.
SIGLIP_DEFAULTS = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 224,
    "patch_size": 16,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
XCLIP_DEFAULTS = SIGLIP_DEFAULTS | {
    "patch_size": 32,
    "hidden_act": "quick_gelu",
    "layer_norm_eps": 1e-5,
    "num_frames": 8,
    "mit_hidden_size": 512,
    "mit_intermediate_size": 2048,
    "mit_num_hidden_layers": 1,
    "mit_num_attention_heads": 8,
}
# Each is activation(gain * x) / gain.
ACTIVATIONS: dict[str, tuple[Activation, float]] = {
    "gelu": ("gelu", 1),
    "gelu_pytorch_tanh": ("gelu_tanh", 1),
    "quick_gelu": ("swish", 1.702),
}
# On a CPU, more tokens than this no longer stay in the cache.
TOKENS_AT_ONCE = {"cpu": 832, "cuda": 16_384}
SMALL_TENSOR = 2**19


@dataclass(frozen=True)
class Parts:
    """Builds the layers of one transformer from its weights."""

    weights: Weights
    settings: Mapping[str, Any]

    @property
    def width(self) -> int:
        return int(self.settings["hidden_size"])

    def norm(self, name: str) -> nn.Module:
        norm = nn.LayerNorm(self.width, self.settings["layer_norm_eps"])
        norm.weight, norm.bias = map(nn.Parameter, self.weights.layer(name, self.width))
        return norm

    def square(self, *names: str) -> FullyConnected:
        """Several layers of the same input as one."""
        layers = [self.weights.layer(name, self.width, self.width) for name in names]
        weights, biases = zip(*layers, strict=True)
        return FullyConnected(torch.cat(weights), torch.cat(biases))

    def perceptron(self, name: str) -> nn.Module:
        activation, gain = ACTIVATIONS[self.settings["hidden_act"]]
        inner = self.settings["intermediate_size"]
        first, first_bias = self.weights.layer(f"{name}.fc1", inner, self.width)
        second, second_bias = self.weights.layer(f"{name}.fc2", self.width, inner)
        if gain != 1:
            first, first_bias, second = first * gain, first_bias * gain, second / gain
        return nn.Sequential(
            FullyConnected(first, first_bias, activation), FullyConnected(second, second_bias)
        )


class SelfAttention(nn.Module):
    def __init__(self, parts: Parts, name: str) -> None:
        super().__init__()
        self.inputs = parts.square(*(f"{name}.{kind}_proj" for kind in "qkv"))
        self.output = parts.square(f"{name}.out_proj")
        self.heads = parts.settings["num_attention_heads"]

    def forward(self, tokens: Tensor, kept: int | None = None) -> Tensor:
        """Of the first `kept` tokens. The rest are only attended to."""
        queries, keys, values = self.inputs(tokens).chunk(3, dim=2)
        result: Tensor = self.output(_attend(queries[:, :kept], keys, values, self.heads))
        return result


class Block(nn.Module):
    def __init__(self, parts: Parts, name: str) -> None:
        super().__init__()
        self.norm1, self.norm2 = (parts.norm(f"{name}.layer_norm{n}") for n in (1, 2))
        self.attention = SelfAttention(parts, f"{name}.self_attn")
        self.perceptron = parts.perceptron(f"{name}.mlp")

    def forward(self, tokens: Tensor, kept: int | None = None) -> Tensor:
        tokens = self.attention(self.norm1(tokens), kept).add_(tokens[:, :kept])
        result: Tensor = self.perceptron(self.norm2(tokens)).add_(tokens)
        return result


class CrossFrameBlock(Block):
    """Each frame also attends to a message, which is made from all the frames of its clip."""

    def __init__(self, parts: Parts, name: str) -> None:
        super().__init__(parts, name)
        self.frames = parts.settings["num_frames"]
        self.message = parts.square(f"{name}.message_fc")
        self.message_norm = parts.norm(f"{name}.message_ln")
        self.message_attention = SelfAttention(parts, f"{name}.message_attn")

    def forward(self, tokens: Tensor, kept: int | None = None) -> Tensor:
        messages = self.message(tokens[:, 0]).unflatten(0, (-1, self.frames))
        messages = messages + self.message_attention(self.message_norm(messages))
        joined = torch.cat([tokens, messages.flatten(0, 1)[:, None]], dim=1)
        return super().forward(joined, kept or tokens.shape[1])


class VisionTransformer(nn.Module):
    """The whole of each picture is squeezed into a square, so that nothing at its sides is lost."""

    frames = 1
    positions: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, parts: Parts, processor: Mapping[str, Any], *, class_token: bool) -> None:
        super().__init__()
        self.width, self.size = parts.width, int(parts.settings["image_size"])
        self.patch, self.resample = parts.settings["patch_size"], processor["resample"]
        name, take = "vision_model.embeddings", parts.weights.take
        kernel = take(f"{name}.patch_embedding.weight", self.width, 3, self.patch, self.patch)
        bias = None if class_token else take(f"{name}.patch_embedding.bias", self.width)
        self.patches = FullyConnected(kernel.movedim(1, -1).flatten(1), bias)
        tokens = (self.size // self.patch) ** 2 + class_token
        self.register_buffer(
            "positions", take(f"{name}.position_embedding.weight", tokens, self.width)
        )
        # Not buffers, which would be rounded to bfloat16 with the rest.
        self.mean, self.deviation = (
            255 * torch.tensor(processor[key]) for key in ("image_mean", "image_std")
        )

    @property
    def clips_at_once(self) -> int:
        return max(
            1, TOKENS_AT_ONCE[self.positions.device.type] // (self.frames * len(self.positions))
        )

    def encode(self, pictures: list[Array]) -> Tensor:
        squares = [Image.fromarray(p).resize((self.size,) * 2, self.resample) for p in pictures]
        device, whole = self.positions.device, self.size - self.size % self.patch
        pixels = torch.from_numpy(np.array(squares)).to(device)[:, :whole, :whole].float()
        pixels = pixels.sub_(self.mean.to(device)).div_(self.deviation.to(device))
        # (pictures, row, y, column, x, colour) to (pictures, patches, values).
        grid = pixels.reshape(len(pixels), -1, self.patch, whole // self.patch, self.patch, 3)
        patches = grid.transpose(2, 3).flatten(3).flatten(1, 2).to(self.positions.dtype)
        rows: Tensor = self(self.patches(patches))
        return rows


class Siglip(VisionTransformer):
    query: Tensor

    def __init__(self, parts: Parts, processor: Mapping[str, Any]) -> None:
        super().__init__(parts, processor, class_token=False)
        self.blocks = nn.Sequential(
            *_blocks(Block, parts, "vision_model"), parts.norm("vision_model.post_layernorm")
        )
        name, width, take = "vision_model.head", self.width, parts.weights.take
        weight = take(f"{name}.attention.in_proj_weight", 3 * width, width)
        bias = take(f"{name}.attention.in_proj_bias", 3 * width)
        probe = take(f"{name}.probe", 1, 1, width)
        self.register_buffer("query", functional.linear(probe, weight[:width], bias[:width]))
        self.keys_and_values = FullyConnected(weight[width:], bias[width:])
        self.pooled = parts.square(f"{name}.attention.out_proj")
        self.head = nn.Sequential(parts.norm(f"{name}.layernorm"), parts.perceptron(f"{name}.mlp"))
        self.heads = parts.settings["num_attention_heads"]

    def forward(self, patches: Tensor) -> Tensor:
        """(pictures, patches, width) to (pictures, width)."""
        keys, values = self.keys_and_values(self.blocks(patches + self.positions)).chunk(2, dim=2)
        pooled = self.pooled(_attend(self.query.expand(len(keys), 1, -1), keys, values, self.heads))
        rows: Tensor = (pooled + self.head(pooled))[:, 0]
        return rows


class XClip(VisionTransformer):
    class_token: Tensor
    frame_positions: Tensor

    def __init__(self, parts: Parts, processor: Mapping[str, Any]) -> None:
        super().__init__(parts, processor, class_token=True)
        settings, take = parts.settings, parts.weights.take
        over_time = {key[4:]: value for key, value in settings.items() if key.startswith("mit_")}
        temporal = Parts(parts.weights, {**settings, **over_time})
        self.frames, self.width = settings["num_frames"], temporal.width
        self.register_buffer(
            "class_token", take("vision_model.embeddings.class_embedding", parts.width)
        )
        self.norm = parts.norm("vision_model.pre_layernorm")
        self.blocks = nn.ModuleList(_blocks(CrossFrameBlock, parts, "vision_model"))
        self.projection = nn.Sequential(
            parts.norm("vision_model.post_layernorm"),
            FullyConnected(take("visual_projection.weight", self.width, parts.width)),
        )
        self.register_buffer(
            "frame_positions", take("mit.position_embedding", 1, self.frames, self.width)
        )
        self.over_time = nn.Sequential(*_blocks(Block, temporal, "mit"))

    def forward(self, patches: Tensor) -> Tensor:
        """(clips * frames, patches, width) to (clips, width)."""
        first = self.class_token.expand(len(patches), 1, -1)
        tokens = self.norm(torch.cat([first, patches], dim=1) + self.positions)
        for block in self.blocks:
            tokens = block(tokens, 1 if block is self.blocks[-1] else None)
        frames = self.projection(tokens[:, 0]).unflatten(0, (-1, self.frames))
        rows: Tensor = (self.over_time(frames + self.frame_positions) + frames).mean(dim=1)
        return rows


ARCHITECTURES = {"siglip": (Siglip, SIGLIP_DEFAULTS), "xclip": (XClip, XCLIP_DEFAULTS)}


def own_encoder(snapshot: Snapshot) -> VisionTransformer | None:
    """None for a model that only Transformers can run."""
    with reading_model():
        documents = {
            f.name: json.loads(f.read_bytes()) for f in snapshot.files if f.suffix == ".json"
        }
        config = documents["config.json"]
        if config.get("model_type") not in ARCHITECTURES:
            return None
        architecture, defaults = ARCHITECTURES[config["model_type"]]
        settings = defaults | config.get("vision_config", {})
        processor = documents.get("processor_config.json", {}).get("image_processor")
        processor = processor or documents["preprocessor_config.json"]
        if settings["hidden_act"] not in ACTIVATIONS or not _is_usual(processor):
            return None
        return architecture(Parts(Weights(_picture_tensors(snapshot)), settings), processor)


def _is_usual(processor: Mapping[str, Any]) -> bool:
    steps = all(processor.get(f"do_{step}", True) for step in ("resize", "rescale", "normalize"))
    stated = {"resample", "image_mean", "image_std"} <= processor.keys()
    return steps and stated and bool(np.isclose(processor.get("rescale_factor", 1 / 255), 1 / 255))


def _picture_tensors(snapshot: Snapshot) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for path in snapshot.files:
        if path.suffix == ".bin":
            tensors |= read_tensors(path)
        elif path.suffix == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                names = [name for name in list(file.keys()) if not name.startswith("text_")]
                tensors |= {name: file.get_tensor(name) for name in names}
    # The large ones are soon replaced. One small one would keep the whole file mapped for good.
    return {name: t.clone() if t.numel() < SMALL_TENSOR else t for name, t in tensors.items()}


def _blocks(kind: type[Block], parts: Parts, name: str) -> list[Block]:
    return [
        kind(parts, f"{name}.encoder.layers.{at}")
        for at in range(parts.settings["num_hidden_layers"])
    ]


def _attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Each is (batch, tokens, width)."""
    q, k, v = (
        torch.unflatten(each, 2, (heads, -1)).transpose(1, 2) for each in (queries, keys, values)
    )
    if q.is_cpu and q.dtype == torch.bfloat16:  # There the fused operator takes twice as long.
        mixed = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(dim=-1) @ v
    else:
        mixed = functional.scaled_dot_product_attention(q, k, v)
    result: Tensor = mixed.transpose(1, 2).flatten(2)
    return result
