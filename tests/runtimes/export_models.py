"""Writes public models as ONNX, each with inputs, into the current folder."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from safetensors.torch import load_file
from torch import Tensor, nn

SENTENCE = (
    "The quick brown fox jumps over the lazy dog, and then it runs far away into the dark forest."
)


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.w = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def layer(self, x: Tensor, conv: str, norm: str, stride: int) -> Tensor:
        weights = self.w[f"{conv}.weight"]
        parts = (self.w[f"{norm}.{p}"] for p in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, weights, None, stride, weights.shape[-1] // 2), *parts)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for at in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
            shrinks = f"{at}.downsample.0.weight" in self.w
            y = self.layer(x, f"{at}.conv1", f"{at}.bn1", 1 + shrinks).relu()
            x = self.layer(x, f"{at}.downsample.0", f"{at}.downsample.1", 2) if shrinks else x
            x = (x + self.layer(y, f"{at}.conv2", f"{at}.bn2", 1)).relu()
        return F.linear(
            F.adaptive_avg_pool2d(x, 1).flatten(1), self.w["fc.weight"], self.w["fc.bias"]
        )


class Logits(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, attn_implementation="eager"
        )

    def forward(self, ids: Tensor) -> Tensor:
        count = ids.shape[1]
        mask = torch.full((1, 1, int(count), int(count)), torch.finfo().min).triu(1)
        return self.model(ids, attention_mask=mask, use_cache=False).logits


def export(name: str, model: nn.Module, x: Tensor) -> None:
    torch.onnx.export(model.eval(), (x,), f"{name}.onnx", input_names=["x"], dynamo=False)
    np.savez(name, x=x.numpy())


def main() -> None:
    torch.manual_seed(0)
    export("resnet18", ResNet18(), torch.randn(1, 3, 224, 224))
    for name, hub in [
        ("gpt2", "distilbert/distilgpt2"),
        ("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    ]:
        ids = transformers.AutoTokenizer.from_pretrained(hub)(
            SENTENCE, return_tensors="pt"
        ).input_ids
        export(name, Logits(hub), ids)

    tokens = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    encoded = tokens(SENTENCE, padding="max_length", max_length=32, return_tensors="np")
    np.savez("minilm", **encoded)
    minilm = Path("minilm.onnx")
    minilm.write_bytes(
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")).read_bytes()
    )
    quantize_dynamic(minilm, "minilm_int8.onnx", op_types_to_quantize=["MatMul"])


if __name__ == "__main__":
    main()
