"""What a processor does past a lazy image's reach gives the original's result, and leaves nothing behind."""

import collections
import dataclasses
import pickle
import random
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers.image_processing_backends import TorchvisionBackend
from transformers.image_utils import to_numpy_array

from image.pictures import picture
from models.sweep import assert_identical
from shmtensor import _native
from shmtensor.transformers import FallbackWarning, wrap

pytestmark = pytest.mark.filterwarnings("error::shmtensor.transformers.FallbackWarning")


@pytest.fixture
def path(tmp_path):
    picture("RGB").save(tmp_path / "a.jpg")
    return str(tmp_path / "a.jpg")


class Doing(TorchvisionBackend):
    def preprocess(self, images, step):
        return step(self.fetch_images(images).float())


def with_new_data(tensor):
    tensor.data = tensor.data * 2
    return tensor


def as_data_of_another(tensor):
    other = torch.zeros(1)
    other.data = tensor
    return other + 1


def with_a_label(tensor):
    tensor.label = 1
    return tensor


STEPS = {
    "shape in place": lambda tensor: tensor.unsqueeze_(0) + 1,
    "new data": with_new_data,
    "data of another": as_data_of_another,
    "attribute": with_a_label,
    "gradient": lambda tensor: tensor.requires_grad_() * 2,
    "parameter": lambda tensor: torch.nn.Parameter(tensor, requires_grad=False),
    "address": lambda tensor: torch.from_dlpack(torch.utils.dlpack.to_dlpack(tensor)) + 1,
}


@pytest.mark.parametrize("name", STEPS)
def test_what_a_lazy_tensor_cannot_do_is_done_by_the_original(client, path, name):
    with pytest.warns(FallbackWarning, match="without pixels"):
        result = wrap(Doing(), client)(path, step=STEPS[name])
    expected = Doing()(path, step=STEPS[name])
    assert torch.equal(result, expected)
    assert (type(result), vars(result)) == (type(expected), vars(expected))
    assert result.requires_grad == expected.requires_grad


def test_a_generator_gives_plain_tensors(client, path):
    with pytest.warns(FallbackWarning, match="iterator"):
        rows = wrap(Doing(), client)(path, step=lambda tensor: (row for row in tensor))
    assert [type(row) for row in rows] == [torch.Tensor] * 3


def test_the_second_attempt_draws_the_same_numbers(client, path):
    def draws(tensor):
        numbers = random.random(), np.random.rand(), torch.rand(1).item()
        tensor.unsqueeze_(0)
        return numbers

    transformers.set_seed(0)
    expected = Doing()(path, step=draws)
    transformers.set_seed(0)
    with pytest.warns(FallbackWarning):
        assert wrap(Doing(), client)(path, step=draws) == expected


@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    item: object


class Keeping(TorchvisionBackend):
    def preprocess(self, images):
        tensor = self.fetch_images(images)
        self.seen.append(tensor + 1)
        return (
            Slotted(tensor),
            collections.deque([tensor]),
            {tensor},
            frozenset([tensor]),
            {tensor: 1},
            images,
        )


def test_nothing_lazy_is_left_in_the_result_or_the_processor(client, path):
    processor = Keeping(seen=[])
    slotted, *containers, name = wrap(processor, client)(path)
    items = [slotted.item, *(item for container in (*containers, processor.seen) for item in container)]
    assert [type(item) for item in items] == [torch.Tensor] * 6
    assert type(name) is str


class ThroughNumpy(transformers.BaseImageProcessor):
    def preprocess(self, images):
        return {"image": np.array(Image.fromarray(to_numpy_array(self.fetch_images(images))).rotate(9))}


def test_functions_that_get_a_shortcut_still_pickle(client, path):
    earlier = [Image.fromarray, transformers.image_utils.to_numpy_array]
    assert_identical(wrap(ThroughNumpy(), client)(path), ThroughNumpy()(path))
    functions = [*earlier, Image.fromarray, to_numpy_array]
    assert pickle.loads(pickle.dumps(functions)) == functions
    assert Image.fromarray is earlier[0]


def test_a_pil_image_is_read_once_for_the_key_and_the_work(client):
    image, processor = picture("RGB", 1001, 1050), transformers.PixtralImageProcessor()
    with mock.patch.object(_native, "empty_bytes", wraps=_native.empty_bytes) as allocate:
        result = wrap(processor, client)(image)
    assert allocate.call_args_list.count(mock.call(1001 * 1050 * 3)) == 1
    assert_identical(result, processor(image))
