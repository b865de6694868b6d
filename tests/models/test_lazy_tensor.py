"""Whatever is done to a lazy tensor gives what it gives on the real one, and only some of it needs pixels."""

import copy
import pickle
import random
import weakref

import numpy as np
import pytest
import torch
from torch.nn import functional

from image.pictures import pixels
from models.sweep import assert_identical
from shmtensor import _native
from shmtensor.transformers._lazy import LazyTensor, lazy_tensor, source_of
from shmtensor.transformers._pixel_sources import Source
from shmtensor.transformers._results import plain

MEAN = torch.tensor([0.4, 100.5, 7.0]).view(3, 1, 1)


def resized(images, size, mode="bicubic"):
    return functional.interpolate(images, size, mode=mode, antialias=True)


class Frames(Source):
    def __init__(self, count=2, height=12, width=18):
        super().__init__((count, 3, height, width))
        self.real = torch.from_numpy(
            np.stack([pixels(height, width, seed=seed) for seed in range(count)])
        ).movedim(-1, 1)
        self.fetches = []

    def fetch(self, resizes):
        self.fetches.append([resize[:2] for resize in resizes])
        modes = {2: "bilinear", 3: "bicubic"}
        tensors = [resized(self.real, resize[:2], modes[resize.resample]) for resize in resizes]
        return [tensor.movedim(1, -1).contiguous().numpy() for tensor in tensors]


def changed_through_a_view(x):
    x = x.float()
    before, row = x.clone(), x[:, :, 3]
    x[1].mul_(2)
    row.sub_(MEAN[:, 0])
    x[:, 1] += 1
    x[..., 2:4, :5] = MEAN
    x[0, 2, 7:] = 0
    return x, row, before


def pasted(x):
    canvas = torch.zeros(2, 3, 20, 20)
    canvas[..., 4:16, 1:19] = x
    return canvas


def changed_through_numpy(x):
    view, before = x[0], x + 0
    x.numpy()[0, 0] = 9
    return view * 2, before


def changed_after_a_read(x):
    x = x.float()
    mean = x.mean()
    x[0] -= mean
    return x / x.std()


def resized_as_floats_and_back(x):
    floats = functional.interpolate(x.float(), (6, 8), mode="bilinear")
    row, levels = floats[0, 0], floats.round().clamp(0, 255).to(torch.uint8)
    normalised = (levels - MEAN).permute(0, 2, 3, 1).reshape(2, -1)
    floats.mul_(2)
    levels[0].add_(1)
    return floats, row, levels, normalised, functional.interpolate(x, (6, 8), mode="bilinear") / 255


LAZY = {
    "normalised": lambda x: x.float().sub_(MEAN).div_(MEAN),
    "bfloat16": lambda x: (x.to(torch.bfloat16) * (1 / 255) - MEAN.bfloat16()) / 0.3,
    "promoted": lambda x: (
        x * MEAN.double(),
        x * torch.tensor(0.1, dtype=torch.float64),
        1 - x,
        MEAN - x,
        x + 200,
    ),
    "rounded": lambda x: (x / 7).round().clamp(3, 30).to(torch.int64),
    "channels last": lambda x: x.movedim(1, -1) / MEAN.flatten(),
    "patches": lambda x: (
        (x - MEAN)
        .reshape(2, 3, 2, 6, 3, 6)
        .permute(0, 2, 4, 1, 3, 5)[:, :, :, :, None]
        .expand(-1, -1, -1, -1, 2, -1, -1)
        .reshape(12, -1)
    ),
    "padded tiles": lambda x: (
        (functional.pad(x, (1, 2, 3, 0), value=7) / MEAN).unfold(2, 5, 5).unfold(3, 7, 7).contiguous()
    ),
    "windows": lambda x: functional.unfold(x.float(), (4, 3), stride=(2, 3)),
    "joined": lambda x: torch.cat(
        [torch.stack([x[1], x[0] + 1], 1), x[:1].movedim(0, 1).repeat(1, 2, 1, 1)], 2
    ),
    "aliases": changed_through_a_view,
    "resized crop": lambda x: (resized(x[..., 2:9, 1:], (5, 6)), resized(functional.pad(x, (1, 1)), (5, 6))),
    "resized twice": lambda x: resized(resized(x, (20, 9)), (7, 7), "bilinear") / 255,
    "resized after a change": lambda x: resized(x.clone().add_(1), (5, 6)),
    "resized on its side": lambda x: resized(x.transpose(2, 3), (5, 6)),
}
EAGER = {
    "pasted": pasted,
    "joined to a real one": lambda x: torch.cat([x.float(), torch.ones(1, 3, 12, 18)]),
    "two lazy ones": lambda x: x[0] * x[1],
    "by a mask": lambda x: x * torch.arange(18),
    "with an alpha": lambda x: torch.add(x.float(), MEAN, alpha=0.3),
    "resized as floats": lambda x: resized(x.float(), (5, 6)),
    "resized as floats and back": resized_as_floats_and_back,
    "numpy": changed_through_numpy,
    "a read": changed_after_a_read,
    "other bits": lambda x: x.float().view(torch.int32) + 1,
    "out": lambda x: torch.neg(torch.ones(2, 3, 12, 18), out=x.float()),
    "exports": lambda x: (
        x.tolist(),
        np.asarray(x),
        repr(x),
        copy.deepcopy(x),
        pickle.loads(pickle.dumps(x)),
        torch.from_dlpack(x),
    ),
    "empty": lambda x: (x[:0].float(), torch.cat([x[:0], x])),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", [*LAZY, *EAGER])
def test_it_gives_what_the_real_tensor_gives(name, channels_last, mode):
    work, source = {**LAZY, **EAGER}[name], Frames()
    with mode():
        result = work(lazy_tensor(source, channels_last=channels_last))
        assert bool(source.fetches) == (name in EAGER)
        assert_identical(
            plain(result), work(source.real.clone() if channels_last else source.real.contiguous())
        )


def random_step(x, rng):
    """The same generator gives the same step for a lazy and a real tensor."""
    axis = rng.randrange(x.ndim)
    count = x.shape[axis]
    factor = rng.choice([factor for factor in range(1, count + 1) if count % factor == 0])
    start = rng.randrange(count)
    part = (slice(None),) * axis + (slice(start // 2, start + 1, rng.choice([1, 1, 2, 3])),)
    steps = [
        lambda: x.permute(rng.sample(range(x.ndim), x.ndim)),
        lambda: x.unflatten(axis, (factor, -1)),
        lambda: x.flatten(max(axis - 1, 0), axis),
        lambda: x.contiguous(),
        lambda: x[part],
        lambda: functional.pad(x, [rng.randrange(3) for _ in range(2 * min(x.ndim, 2))], value=5),
        lambda: torch.cat([x, x[part]], axis),
        lambda: torch.stack([x, x * 3], axis),
        lambda: x * torch.arange(1.0, count + 1).view(-1, *[1] * (x.ndim - axis - 1)),
        lambda: (x[part].add_(1), x)[1],
        lambda: (x[part].fill_(2), x)[1],
    ]
    return rng.choice(steps)()


def test_random_chains_of_steps():
    lazy_ones = 0
    for seed in range(300):
        source = Frames(2, 4, 6)
        tensors = [lazy_tensor(source), source.real.contiguous()]
        for index, rng in enumerate([random.Random(seed), random.Random(seed)]):
            for _ in range(7):
                tensors[index] = random_step(tensors[index], rng)
        lazy_ones += not source.fetches
        assert_identical(plain(tensors[0]), tensors[1], f"seed {seed}")
    assert lazy_ones > 150


def test_all_sizes_of_all_sources_are_fetched_at_once():
    sources, batch = [Frames(), Frames(3)], weakref.WeakSet()
    for source in sources:
        source.join(batch)
    first, second = (lazy_tensor(source) for source in sources)
    last_repeated = torch.cat([second[::2], second[-1:].expand(2, -1, -1, -1)])
    results = [resized(first, (5, 6)), resized(first[1:], (30, 7)), resized(last_repeated, (8, 8))]
    results[0].sum()
    assert [source.fetches for source in sources] == [[[(5, 6), (30, 7)]], [[(8, 8)]]]
    assert torch.equal(results[2], resized(sources[1].real[[0, 2, 2, 2]], (8, 8)))


def test_results_share_memory_as_the_real_ones_would():
    whole = lazy_tensor(Frames()).float()
    result = plain({"whole": whole, "rest": [(whole[1],)]})
    result["whole"][1] = -1
    assert type(result["rest"][0][0]) is torch.Tensor and result["rest"][0][0].max() == -1


def test_only_an_untouched_tensor_stands_for_its_source():
    source = Frames(2, 12, 12)
    tensor = lazy_tensor(source, channels_last=True)
    assert isinstance(tensor, LazyTensor) and source_of(tensor) is source_of(tensor.contiguous()) is source
    assert not any(map(source_of, [tensor.transpose(2, 3), tensor[:1], tensor + 1, tensor.float()]))
    tensor[0, 0, 0] = 1
    assert source_of(tensor) is None


@pytest.mark.parametrize("axis", [(5, 1, 0, 0), (2, 1, 4, 0), (2, 1, 1, 1), (2, -1, 1, 0)])
def test_the_native_pass_stays_within_its_memory(axis):
    arrays = np.zeros(4, np.uint8), np.zeros(4, np.uint8), np.zeros(256, np.uint8)
    with pytest.raises(IndexError):
        _native.look_up([axis], 1, *((array.ctypes.data, array.size, 0) for array in arrays))
