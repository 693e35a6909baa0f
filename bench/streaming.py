"""Times one frame of examples/speech_stream.py's enhancer on one thread, by each way to ship it."""

import argparse
import copy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import cplx_kernels as ck
from bench import stored
from bench.shipped_models import pairs, session_of
from cplx_kernels._cli.bench.timing import interleave

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

from speech_stream import Enhancer, one_frame

SLOPE = 0.01


def affine_map(norm: Any) -> tuple[Tensor, Tensor]:
    """A norm in evaluation, before its activation: (C, 2, 2) matrices and (C, 2) shifts."""
    bare = ck.nn.BatchNorm1d(norm.num_features).eval()
    bare.load_state_dict(norm.state_dict())
    shift, *images = pairs(bare(torch.tensor([[0], [1], [1j]]).expand(3, norm.num_features)))
    return torch.stack([image - shift for image in images], -1), shift


class PlainNorm(nn.Module):
    """With its whitening worked out beforehand, which spares the baseline that work."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        matrix, shift = affine_map(norm)
        self.of_re, self.of_im, self.shift = (
            torch.complex(*part.unbind(1))[:, None] for part in (*matrix.unbind(-1), shift)
        )

    def forward(self, z: Tensor) -> Tensor:
        y = z.real * self.of_re + z.imag * self.of_im + self.shift
        return torch.view_as_complex(F.leaky_relu(torch.view_as_real(y), SLOPE))


class PlainLSTM(nn.Module):
    """One step, with complex products and gates on each part."""

    def __init__(self, lstm: nn.Module) -> None:
        super().__init__()
        self.weights = list(lstm.parameters())

    def forward(self, x: Tensor, state: Any) -> Any:
        w_x, w_h, b_x, b_h = self.weights
        i, f, g, o = pairs(F.linear(x, w_x, b_x) + F.linear(state[0], w_h, b_h)).chunk(4, -2)
        c = f.sigmoid() * pairs(state[1]) + i.sigmoid() * g.tanh()
        h = torch.view_as_complex(o.sigmoid() * c.tanh())
        return h, (h, torch.view_as_complex(c))


def like(layer: Any, weight: Tensor, bias: Tensor | None) -> nn.Module:
    """Torch's own layer of the same kind, with these weights."""
    kind = getattr(nn, type(layer).__name__)
    new = kind(1, 1) if kind is nn.Linear else kind(1, 1, 1, layer.stride, layer.padding)
    new.weight, new.bias = nn.Parameter(weight), None if bias is None else nn.Parameter(bias)
    return new


def in_plain_torch(model: nn.Module) -> nn.Module:
    twin = copy.deepcopy(model)
    for name, layer in model.named_modules():
        if isinstance(layer, ck.nn.BatchNorm1d):
            twin.set_submodule(name, PlainNorm(layer))
        elif isinstance(layer, ck.nn.LSTM):
            twin.set_submodule(name, PlainLSTM(layer))
        elif hasattr(layer, "weight"):
            twin.set_submodule(name, like(layer, layer.weight, layer.bias))
    return twin


def block(weight: Tensor) -> Tensor:
    """(out, in, ...) as (out, 2, in, 2, ...)."""
    rows = [
        torch.stack(row, 2) for row in ([weight.real, -weight.imag], [weight.imag, weight.real])
    ]
    return torch.stack(rows, 1)


def real_layer(layer: Any, norm: nn.Module | None = None) -> nn.Module:
    transposed = getattr(layer, "transposed", False)
    weight = block(layer.weight.transpose(0, 1) if transposed else layer.weight)
    bias = None if layer.bias is None else pairs(layer.bias)
    if norm is not None:
        matrix, bias = affine_map(norm)
        weight = torch.einsum("opq,oq...->op...", matrix, weight)
    weight = weight.flatten(2, 3).flatten(0, 1)
    weight = weight.transpose(0, 1).contiguous() if transposed else weight
    return like(layer, weight, None if bias is None else bias.flatten())


class RealTwin(nn.Module):
    """The enhancer as one would write it by hand: real layers, norms folded, and no transposes."""

    def __init__(self, model: Enhancer) -> None:
        super().__init__()
        self.down, self.up = (
            nn.ModuleList(real_layer(*stage) for stage in stages)
            for stages in (model.down, model.up)
        )
        self.last, self.direct = real_layer(model.last), real_layer(model.direct)
        channels = model.up[0][0].in_channels
        # The convolutions hold (channel, part, frequency), so the dense layers do too.
        order = torch.arange(2 * model.lstm.input_size).view(channels, -1, 2).mT.flatten()
        self.back = real_layer(model.back)
        self.back.weight.data, self.back.bias.data = self.back.weight[order], self.back.bias[order]
        self.lstm = nn.LSTM(len(order), 2 * model.lstm.hidden_size)
        for mine, theirs in zip(self.lstm.parameters(), model.lstm.parameters(), strict=True):
            is_bias = theirs.dim() == 1
            mine.data = pairs(theirs).flatten() if is_bias else block(theirs).view(mine.shape)
        self.lstm.weight_ih_l0.data = self.lstm.weight_ih_l0[:, order]

    def forward(self, frame: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        x, skips = frame[0].mT, []
        level = x.square().sum(1, keepdim=True).sqrt().log1p()
        x = torch.cat([x, level, torch.zeros_like(level)], 1)
        for layer in self.down:
            skips.append(x)
            x = F.leaky_relu(layer(x), SLOPE)
        y, (h2, c2) = self.lstm(x.view(1, 1, -1), (h.flatten(2), c.flatten(2)))
        x = x + self.back(y).view(x.shape)
        for layer in self.up:
            x = torch.cat([F.leaky_relu(layer(x), SLOPE), skips.pop()], 1)
        x = self.last(x) + self.direct(skips.pop())
        mask = x * (1 + x.square().sum(1, keepdim=True)).rsqrt()
        return mask.mT[None], h2.view(h.shape), c2.view(c.shape)


def in_onnxruntime(session: onnxruntime.InferenceSession, inputs: Any) -> Callable[[], Any]:
    feed = {given.name: x.numpy() for given, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)


@torch.no_grad()
def rows(folder: str, seconds: float) -> list[stored.Row]:
    torch.manual_seed(0)
    model, (frame, state) = Enhancer(), one_frame()
    for layer in (model.last, model.direct):
        nn.init.normal_(layer.weight, std=0.1)
    model(torch.randn(8, 4, frame.shape[-1], dtype=frame.dtype))  # For the running statistics.
    program, plain = ck.to_real(model.eval(), (frame, state)), in_plain_torch(model)
    real = tuple(pairs(x) for x in (frame, *state))
    package = torch._inductor.aoti_compile_and_package(program, package_path=f"{folder}/model.pt2")
    compiled = torch._inductor.aoti_load_package(package)
    by_hand = torch.export.export(RealTwin(model).eval(), real)
    calls = {
        "torch's complex layers": lambda: plain(frame, state),
        "`ck.nn`": lambda: model(frame, state),
        "`ck.to_real`, AOTInductor": lambda: compiled(real[0], real[1:]),
        "`ck.to_real`, onnxruntime": in_onnxruntime(session_of(program), real),
        "a real twin by hand, onnxruntime": in_onnxruntime(session_of(by_hand), real),
    }
    for call in calls.values():
        mask = pairs(torch.as_tensor(call()[0]))
        torch.testing.assert_close(mask, pairs(model(frame, state)[0]), rtol=0, atol=1e-4)
    times = interleave(calls, torch.device("cpu"), seconds)
    return [(name, 1e6 * t, next(iter(times.values())) / t) for name, t in times.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--out", type=Path, help="a JSON file for the times")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        columns = {"Route": "", "A frame": "{:.0f} µs", "Speed-up": "{:.1f}x"}
        stored.save(options.out, columns, rows(folder, options.seconds))


if __name__ == "__main__":
    main()
