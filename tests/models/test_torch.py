"""torch tensors in host memory, through objects, drafts and streams."""

import numpy as np
import pytest
import torch

import shmtensor
from support.processes import eventually

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "float16", "bfloat16", "float32", "float64"),
    *("float8_e4m3fn", "float8_e5m2"),
]
LAYOUTS = {
    "contiguous": lambda tensor: tensor,
    "transposed": lambda tensor: tensor.permute(2, 0, 1),
    "stepped": lambda tensor: tensor[1:, ::2, 1::3],
    "offset": lambda tensor: tensor[2],
    "expanded": lambda tensor: tensor[:1, :, :1].expand(3, -1, 4),
    "one element": lambda tensor: tensor[1:2, 2, 3],
    "scalar": lambda tensor: tensor[1, 2, 3],
    "empty": lambda tensor: tensor[:, :0],
}


def random_bits(dtype, shape=(4, 5, 6)):
    """Any bit patterns, so NaNs with payloads too."""
    dtype = getattr(torch, dtype)
    limit, generator = 2 if dtype == torch.bool else 256, torch.Generator().manual_seed(0)
    raw = torch.randint(limit, (*shape[:-1], shape[-1] * dtype.itemsize), generator=generator)
    return raw.to(torch.uint8).view(dtype)


def bits(tensor):
    integers = getattr(torch, f"int{8 * tensor.itemsize}")
    return tensor.dtype, tensor.shape, tensor.detach().view(integers).tolist()


class Foreign:
    """Some other library's tensor, which speaks DLPack and nothing else."""

    def __init__(self, tensor):
        self._tensor = tensor

    def __dlpack__(self, **options):
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._tensor.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign], ids=["torch", "dlpack"])
@pytest.mark.parametrize("placement", ["pool", "named"])
def test_every_type_and_layout_comes_back_bit_for_bit(client, placement, wrap):
    for dtype in DTYPES:
        tensors = {name: layout(random_bits(dtype)) for name, layout in LAYOUTS.items()}
        client.put(dtype, {name: wrap(tensor) for name, tensor in tensors.items()}, placement=placement)
        with client.take(dtype) as found:
            for name, tensor in tensors.items():
                assert (found[name].dtype, found[name].shape) == (dtype, tensor.shape), name
                assert bits(found[name].torch()) == bits(tensor), name
                assert bits(found[name].torch(copy=False)) == bits(tensor), name


def test_a_dlpack_producer_with_negative_strides(client):
    array = np.arange(24, dtype=np.int16).reshape(4, 6)[::-1, ::-2]
    client.put("k", {"t": Foreign(array)})
    assert client.get("k")["t"].torch().tolist() == array.tolist()


def test_tensors_that_autograd_tracks_or_that_are_lazily_negated(client):
    weight = torch.nn.Parameter(torch.arange(6.0).reshape(2, 3))
    negated = torch.tensor([1 + 2j]).conj().imag
    assert negated.is_neg()
    tensors = {"leaf": weight, "result": (weight * 2).T, "negated": negated}
    client.put("k", tensors)
    for name, found in client.get("k").items():
        assert found.torch().tolist() == tensors[name].tolist()
        assert not found.torch().requires_grad


@pytest.mark.parametrize(
    ("tensor", "message"),
    [(torch.zeros(2, dtype=torch.float8_e4m3fnuz), "fnuz"), (torch.eye(2).to_sparse(), "to_dense")],
)
def test_tensors_that_cannot_be_shared(client, tensor, message):
    with pytest.raises(shmtensor.InvalidArgument, match=message):
        client.put("k", {"t": tensor})
    assert "k" not in client


def test_types_that_numpy_lacks_are_read_as_bytes(client):
    tensor = random_bits("bfloat16", (7, 16))
    client.put("k", {"t": tensor})
    found = client.get("k")["t"]
    assert found.uint8().tolist() == tensor.view(torch.uint8).tolist()
    assert found.numpy().dtype.name == "bfloat16" and found.numpy().tobytes() == found.uint8().tobytes()


def test_a_copy_is_private_and_a_view_is_in_place(client):
    client.put("k", {"t": torch.ones(8)})
    found = client.get("k")["t"]
    found.torch().zero_()
    assert found.torch().tolist() == [1] * 8
    assert found.torch(copy=False).data_ptr() == found.numpy(copy=False).ctypes.data
    with torch.device("meta"):  # as while a model is being built
        assert found.torch().is_cpu
    with pytest.raises(shmtensor.InvalidArgument, match="copy=False"):
        found.torch(copy=False, device="cpu")


@pytest.mark.parametrize("placement", ["pool", "named"])
def test_drafts_are_written_through_torch_until_the_seal(client, placement):
    tensors = {dtype: random_bits(dtype) for dtype in DTYPES}
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.empty(0, 3)}
    specs = {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
    with client.create("k", specs, placement=placement) as draft:
        written = [draft[name].torch().copy_(tensor) for name, tensor in tensors.items()]
    for tensor in written:
        tensor.zero_()
    for name, found in client.get("k").items():
        assert bits(found.torch()) == bits(tensors[name]), name


def test_an_aborted_drafts_tensor_cannot_reach_the_next_object(client):
    draft = client.create("k", {"t": ((1 << 16,), torch.float32)})
    stale = draft["t"].torch()
    draft.abort()
    client.put("k", {"t": torch.ones(1 << 16)})
    stale.zero_()
    assert client.get("k")["t"].torch().all()


def test_a_slice_in_place_outlives_its_object_and_its_client(daemon, client):
    tensor = random_bits("bfloat16", (512, 256))
    with daemon.client() as reader:
        reader.put("k", {"t": tensor})
        with reader.take("k") as found:
            last_row = found["t"].torch(copy=False)[-1]
    del reader, found
    for _ in range(8):
        client.put("k", {"t": torch.zeros_like(tensor)})
        client.remove("k")
    assert bits(last_row) == bits(tensor[-1])
    eventually(lambda: client.stats()["ended_objects"] == 1)
    del last_row
    eventually(lambda: client.stats()["reserved_bytes"] == 0)


def test_streams_take_rows_and_batches_of_every_type(client):
    for dtype in DTYPES:
        rows = random_bits(dtype, (6, 8)).T
        with client.create_stream(dtype, rows.shape[1:], rows.dtype, max_rows=10) as stream:
            follower = client.follow(dtype)
            stream.append(rows[0])
            first = next(follower).torch(copy=False)
            stream.append(rows[1:1])
            stream.append(rows[1:5])
            stream.append(Foreign(rows[5:]))
        assert bits(first) == bits(rows[:1])
        assert [bits(rest.torch(copy=False)) for rest in follower] == [bits(rows[1:])]
        assert bits(client.get(dtype)["rows"].torch()) == bits(rows)


def test_a_stream_does_not_convert_rows(client):
    with client.create_stream("k", (4,), torch.bfloat16, max_rows=4) as stream:
        for rows in (torch.zeros(4, dtype=torch.float16), torch.zeros(8, dtype=torch.bfloat16)):
            with pytest.raises(shmtensor.InvalidArgument, match=r"rows are bfloat16\[4\]"):
                stream.append(rows)
    assert client.get("k")["rows"].shape == (0, 4)


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint64, torch.complex128, torch.bfloat16, torch.bool])
def test_out_and_dlpack(client, dtype):
    tensor = torch.arange(6).reshape(2, 3).to(dtype)
    client.put("k", tensor)
    shared, out = client.get("k")["tensor"], torch.empty(2, 3, dtype=dtype)
    assert shared.torch(out=out) is out
    for result in (out, torch.from_dlpack(shared), client.get("k").torch(copy=False)):
        assert (result.dtype, result.tolist()) == (dtype, tensor.tolist())
    assert torch.from_dlpack(shared).data_ptr() == shared.torch(copy=False).data_ptr()
    for wrong in (out.T, out[:1], torch.empty(2, 3), out.tolist()):
        with pytest.raises(shmtensor.InvalidArgument, match="out= must be"):
            shared.torch(out=wrong)


def test_a_conjugate_view_is_put_as_its_values(client):
    client.put("k", torch.tensor([1 + 2j]).conj())
    assert client.get("k")["tensor"].item() == 1 - 2j


def test_a_rocm_tensor_goes_through_the_host(client, monkeypatch):
    class OnRocm(torch.Tensor):
        is_cuda, is_cpu = True, False

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    monkeypatch.setattr(torch.version, "hip", "6.4")
    client.put("k", torch.arange(4).as_subclass(OnRocm))
    out = torch.zeros(4, dtype=torch.int64).as_subclass(OnRocm)
    assert client.get("k")["tensor"].torch(out=out).tolist() == [0, 1, 2, 3]


def test_a_stream_is_for_views_and_of_no_effect_on_the_host(client):
    with client.create("k", {"x": ((2,), "int8")}, stream=7) as draft:
        torch.from_dlpack(draft["x"]).fill_(3)
    assert client.get("k").torch(copy=False, stream=7)["x"].tolist() == [3, 3]
    with pytest.raises(shmtensor.InvalidArgument, match="copy=False"):
        client.get("k").torch(stream=7)
