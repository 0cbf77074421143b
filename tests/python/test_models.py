"""Small models pass as PyTorch runs them, and fail when they are off by a thousandth."""

import opdiff
import pytest
import torch
import torch.nn.functional as F
from test_judge import normal
from torch import Tensor, nn


def cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, stride=2), nn.BatchNorm2d(16).eval(), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)),
    )


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv3d(1, 4, 3, padding=1), nn.InstanceNorm3d(4), nn.LeakyReLU()
        )
        self.bottom = nn.Sequential(nn.Conv3d(4, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.SiLU())
        self.up = nn.ConvTranspose3d(8, 4, 2, stride=2)
        self.head = nn.Conv3d(16, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        low = self.bottom(F.max_pool3d(skip, 2))
        resized = F.interpolate(low, scale_factor=2, mode="trilinear")
        return self.head(torch.cat([skip, self.up(low), resized], 1))


def vit_block() -> nn.Module:
    layer = nn.TransformerEncoderLayer(
        32, 4, 64, activation="gelu", batch_first=True, norm_first=True
    )
    return layer.eval()


class LlamaLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.RMSNorm(32, 1e-5), nn.RMSNorm(32, 1e-5)
        self.qkv, self.out = nn.Linear(32, 64, bias=False), nn.Linear(32, 32, bias=False)
        self.gate_up, self.down = nn.Linear(32, 128, bias=False), nn.Linear(64, 32, bias=False)

    @staticmethod
    def rotated(x: Tensor) -> Tensor:
        angles = torch.outer(torch.arange(x.shape[2]), 1e4 ** (-torch.arange(0, 8, 2) / 8)).repeat(
            1, 2
        )
        first, second = x.chunk(2, -1)
        return x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.first(x)).unflatten(-1, (8, 8)).transpose(1, 2).split([4, 2, 2], 1)
        y = F.scaled_dot_product_attention(
            self.rotated(q), self.rotated(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.out(y.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.second(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(8, 16, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0]


MODELS = {
    cnn: (4, 3, 16, 16),
    UNet: (1, 1, 8, 8, 8),
    vit_block: (2, 17, 32),
    LlamaLayer: (2, 19, 32),
    Lstm: (3, 6, 8),
}


@pytest.mark.parametrize("make", MODELS)
def test_eager_and_compiled_pass_and_a_thousandth_fails(make: object) -> None:
    torch.manual_seed(0)
    model, x = make(), normal(*MODELS[make])
    prepared = opdiff.prepare(model, x)
    with torch.no_grad(), torch._dynamo.config.patch(allow_rnn=True):
        results = model(x), torch.compile(model)(x)
    for y in results:
        prepared.assert_matches(y)
        assert prepared.judge(y * 1.001).status == "fail"
