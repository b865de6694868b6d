"""What share(), sharing() and collate() give, beside torch's own, and what arrives."""

import collections
import copy
import dataclasses
import io
import pickle
import types

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate
from torch.utils.data._utils.collate import default_collate_fn_map
from torch.utils.data._utils.pin_memory import pin_memory
from torchvision import tv_tensors
from transformers import BatchFeature
from transformers.modeling_outputs import BaseModelOutput

import shmtensor
from models.batches import LARGE, SIZES, assert_same, held_bytes, passed, ramp, sent
from shmtensor.torch import collate, share, sharing

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Frozen:
    tensor: torch.Tensor
    name: str = "frozen"


class Custom:
    def __init__(self, tensor):
        self.tensors = [tensor]


class Tagged(torch.Tensor):
    pass


def test_containers_keep_their_types_and_travel_as_handles(client):
    for wrap in [
        lambda x: x,
        lambda x: {"a": [x, None, "text"], 7: (x + 1, 2.5)},
        lambda x: collections.defaultdict(list, a=x),
        lambda x: Pair(x, 1),
        lambda x: torch.nn.utils.rnn.PackedSequence(x, torch.tensor([LARGE])),
        lambda x: x[None].max(0),
        lambda x: BatchFeature({"pixel_values": x}),
        lambda x: BaseModelOutput(last_hidden_state=x),
        lambda x: types.SimpleNamespace(x=x),
        Frozen,
        Custom,
    ]:
        original = ramp()
        shared = share(wrap(original), client)
        original += 1
        assert_same(shared, wrap(ramp()))
        message = sent(shared)
        assert len(message) < 700 and b"_from_handle" in message and b"DupFd" not in message
        assert_same(pickle.loads(message), wrap(ramp()))
        del shared
        assert held_bytes(client) == 0


def test_the_batch_that_was_given_is_left_alone(client):
    x = ramp()
    given = [BatchFeature({"x": x}), Custom(x), {"x": x}]
    given.append(given)
    feature, custom, plain, _ = share(given, client)
    assert feature["x"] is custom.tensors[0] is plain["x"] is not x
    assert given[0]["x"] is given[1].tensors[0] is given[2]["x"] is x


def test_tensors_of_any_layout_and_type(client):
    image = ramp(2 * 4 * 128 * 128).view(2, 4, 128, 128)
    complex_ = torch.complex(ramp(), -ramp())
    for tensor in [
        *(ramp().to(dtype) for dtype in (torch.bool, torch.bfloat16, torch.int64, torch.uint16)),
        torch.tensor(2.5),
        torch.empty(0, 3),
        image.mT,
        image[:, ::2, 1:],
        complex_.conj(),
        complex_.conj().imag,
        ramp().as_subclass(Tagged),
        ramp().share_memory_(),
        tv_tensors.BoundingBoxes(ramp(400).view(-1, 4), format="XYXY", canvas_size=(3, 4)),
    ]:
        arrived = passed(share(tensor, client))
        assert_same(arrived, tensor)
        assert vars(arrived) == vars(tensor) and not arrived.is_shared()
        assert arrived.untyped_storage().nbytes() == tensor.nbytes
    last = image.contiguous(memory_format=torch.channels_last)
    assert passed(share(last, client)).stride() == last.stride()
    mask = passed(share(ramp(1000).expand(500, -1), client))
    assert torch.equal(mask, ramp(1000).expand(500, -1)) and mask.untyped_storage().nbytes() == 4000


@pytest.mark.filterwarnings("ignore")
def test_other_tensors_stay_as_they_are(client):
    for tensor in [
        ramp().to_sparse(),
        ramp().requires_grad_(),
        ramp().requires_grad_() * 2,
        torch.nn.Parameter(ramp(), requires_grad=False),
        torch.empty(LARGE, device="meta"),
        torch.nested.nested_tensor([ramp(3), ramp(4)]),
        torch.nested.nested_tensor([ramp(3), ramp(4)], layout=torch.jagged),
    ]:
        assert share([tensor], client)[0] is tensor


@pytest.mark.parametrize("size", SIZES)
def test_each_sending_has_the_values_of_its_moment(client, size):
    shared = share({"x": ramp(size), "unsent": ramp(size, 9)}, client)
    shared["x"].numpy()[0] = -1
    first = sent([shared["x"], shared["x"][1:]])
    shared["x"][1] = -2
    second = sent(shared["x"])
    shared["x"][2] = -3
    (first, view), second = pickle.loads(first), pickle.loads(second)
    first[2] = -4
    third = passed(first)
    third[0] = -5
    assert [tensor[:3].tolist() for tensor in (shared["x"], first, second, third)] == [
        [-1, -2, -3],
        [-1, 1, -4],
        [-1, -2, 2],
        [-5, 1, -4],
    ]
    assert view[1] == -4 and torch.equal(third[3:], ramp(size)[3:])
    assert torch.equal(shared["unsent"], ramp(size, 9))


def test_a_fork_has_values_of_its_own(client):
    unsent, arrived = share(ramp(), client), passed(share(ramp(), client))
    parent, child = torch.multiprocessing.Pipe()

    def when_told():
        child.recv()
        child.send([unsent.numpy().copy(), arrived.numpy().copy(), unsent])
        unsent.numpy()[:] = arrived.numpy()[:] = -2
        child.recv()

    process = torch.multiprocessing.get_context("fork").Process(target=when_told, daemon=True)
    process.start()
    unsent[0] = -1
    assert passed(unsent)[0] == -1
    arrived = None
    others = [share(torch.zeros(LARGE), client) for _ in range(3)]  # which would get its memory
    parent.send(None)
    assert all(np.array_equal(values, ramp()) for values in parent.recv())
    parent.send(None)
    process.join()
    assert torch.equal(unsent[1:], ramp()[1:]) and not any(other.any() for other in others)


def test_saving_and_copying_give_values_alone(client):
    client.put("earlier", np.full(4 << 20, 0xA5, np.uint8))
    client.remove("earlier")
    batch = collate([ramp(LARGE + 1), ramp(LARGE + 1, 1)], client)
    for tensor in (batch, passed(batch)):
        file = io.BytesIO()
        torch.save(tensor, file)
        pickled = pickle.dumps(tensor)
        assert b"\xa5" * 8 not in file.getvalue() + pickled and b"shmtensor" not in file.getvalue() + pickled
        for twin in torch.load(io.BytesIO(file.getvalue())), pickle.loads(pickled), copy.deepcopy(tensor):
            assert torch.equal(twin, torch.stack([ramp(LARGE + 1), ramp(LARGE + 1, 1)]))
            assert twin.untyped_storage().nbytes() == twin.nbytes and twin.data_ptr() != tensor.data_ptr()


def test_what_arrives_is_an_ordinary_tensor(client, monkeypatch):
    arrived = passed(share({"x": ramp()}, client))
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)  # there may be no accelerator
    assert_same(pin_memory(arrived), {"x": ramp()})
    x = arrived["x"].mul_(2).requires_grad_()
    x.square().sum().backward()
    assert torch.equal(x.grad, 4 * ramp())
    aliased = passed(share(ramp(), client)).share_memory_()
    passed(aliased)[0] = 7
    assert aliased[0] == 7


SAMPLES = [
    *([ramp(size), ramp(size, 1)] for size in [0, *SIZES]),
    [torch.tensor(1), torch.tensor(2)],
    [ramp().view(256, -1).T] * 2,
    [ramp().bfloat16()] * 3,
    [ramp(), ramp().double()],
    [ramp().int(), ramp()],
    [ramp().requires_grad_()] * 2,
    [ramp(), ramp().requires_grad_()],
    [ramp().as_subclass(Tagged)] * 2,
    [tv_tensors.Image(ramp().view(1, 256, -1))] * 2,
    [ramp().numpy(), ramp().numpy()],
    [np.float32(1), np.float32(2)],
    [1, 2],
    [True, False],
    [1.5, 2],
    ["a", "b"],
    [{"x": ramp(), "y": (1, b"b"), "z": [Pair(ramp(5), 0.5)]}] * 2,
    [BatchFeature({"x": ramp()})] * 2,
    [],
    [None, None],
    [ramp(), None],
    [ramp(), ramp().numpy()],
    [ramp(), ramp(LARGE + 1)],
    [ramp(), ramp()[None]],
    [ramp(4).to_sparse()] * 2,
    [np.array(["a"])] * 2,
    [[1, 2], [3]],
    [{"x": 1}, {"y": 1}],
    [Frozen(ramp())] * 2,
]


def outcome_of(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return f"{type(error)}: {error}"


@pytest.mark.parametrize("workers", [0, 1])
def test_collate_equals_torchs_own(client, workers):
    def both(number):
        return [outcome_of(collate, SAMPLES[number], client), outcome_of(default_collate, SAMPLES[number])]

    loader = DataLoader(range(len(SAMPLES)), None, collate_fn=both, num_workers=workers, timeout=60 * workers)
    outcomes = list(loader)
    for ours, theirs in outcomes:
        assert_same(ours, theirs)
    assert 11 <= sum(isinstance(theirs, str) for _, theirs in outcomes) <= 14


def test_collate_stacks_in_the_pool_and_knows_added_types(client, monkeypatch):
    monkeypatch.setitem(default_collate_fn_map, Frozen, lambda batch, collate_fn_map: len(batch))
    batch = collate([(ramp(), Frozen(None), 1)] * 2, client)
    assert batch[1] == 2 and client.stats()["draft_bytes"] == batch[0].nbytes
    message = sent(batch)
    assert (client.stats()["draft_bytes"], held_bytes(client)) == (0, batch[0].nbytes)
    assert b"DupFd" not in message and share(batch, client)[0] is batch[0]


class Padder:
    value = -1

    def __call__(self, samples):
        return torch.nn.utils.rnn.pad_sequence(samples, True, self.value)


def test_sharing_can_be_pickled_and_shows_its_collators_attributes(client):
    wrapped = pickle.loads(pickle.dumps(sharing(Padder(), client)))
    samples = [ramp(5), ramp()]
    assert wrapped.value == -1
    assert_same(passed(wrapped(samples)), Padder()(samples))


def test_mistakes_are_named(client):
    with pytest.raises(TypeError, match="collate_fn must be callable, not Client"):
        sharing(client)
    with pytest.raises(TypeError, match="client must be"):
        share(ramp(), "socket")
    message = sent(share(ramp(), client))
    pickle.loads(message)
    with pytest.raises(shmtensor.NotFound, match="its handle was read before"):
        pickle.loads(message)
    shared = share(ramp(), client)
    client.close()
    assert torch.equal(passed(shared), ramp())
    with pytest.raises(shmtensor.InvalidArgument, match="closed"):
        share(ramp(), client)
