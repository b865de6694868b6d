"""PyTorch's CUDA tensors. Its runtime needs far more of a driver than the stand-in has."""

from operator import attrgetter

import pytest
from gpu_process import REAL_GPU, elsewhere
from gpu_support import MIB, each_kind, reserved, serving

import shmtensor
from support.processes import eventually

pytestmark = pytest.mark.skipif(not REAL_GPU, reason="needs a real GPU: set SHMTENSOR_REAL_GPU=1")

BUSY_CYCLES = 200_000_000


def hidden_states():
    import torch

    return torch.randn(300, 3584, generator=torch.Generator().manual_seed(0)).bfloat16()


def read_every_way(client):
    import torch

    tensor = client.get("k")["x"]
    view, copy = tensor.torch(copy=False), tensor.torch()
    assert view.is_cuda and copy.is_cuda
    assert view.data_ptr() == tensor.torch(copy=False).data_ptr() != copy.data_ptr()
    return [
        torch.equal(each, hidden_states()) for each in (view.cpu(), copy.cpu(), tensor.torch(device="cpu"))
    ]


@each_kind
def test_another_process_reads_a_cuda_tensor(kind):
    with serving(f"0:16M{kind}") as (_, client):
        client.put("k", {"x": hidden_states().cuda()}, placement="cuda")
        assert elsewhere(read_every_way, client) == [True] * 3


def test_types_and_layouts():
    import torch

    base = torch.arange(24, device="cuda").reshape(4, 6)
    types = (torch.bool, torch.int8, torch.int64, torch.float16, torch.float64, torch.float8_e4m3fn)
    tensors = {str(dtype): base.to(dtype) for dtype in types}
    tensors |= {"transposed": base.T, "slice": base[1:], "scalar": base[2, 3], "empty": base[:0]}
    with serving("0:2M") as (_, client):
        client.put("k", tensors, placement="cuda")
        for name, expected in tensors.items():
            for copy in (True, False):
                actual = client.get("k")[name].torch(copy=copy)
                assert actual.dtype == expected.dtype, name
                assert torch.equal(actual.float(), expected.float()), name


@pytest.mark.parametrize("side_stream", [False, True])
def test_put_seal_and_release_follow_queued_work(side_stream):
    import torch

    source, target = torch.zeros(2, MIB, device="cuda")
    torch.cuda.synchronize()
    with serving("0:4M") as (_, client), torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        for value, placement in enumerate(("cuda", "pool", "named"), 1):
            torch.cuda._sleep(BUSY_CYCLES)
            client.put("k", {"x": source.fill_(value)}, placement=placement)
            assert (client.take("k")["x"].numpy() == value).all()

        with client.create("k", {"x": ((MIB,), "float32")}, placement="cuda") as draft:
            torch.cuda._sleep(BUSY_CYCLES)
            draft["x"].torch().fill_(4)
        assert (client.get("k")["x"].numpy() == 4).all()

        view = client.take("k")["x"].torch(copy=False)
        with pytest.raises(shmtensor.Full):
            client.put("next", {"x": torch.zeros(MIB)}, placement="cuda")
        torch.cuda._sleep(BUSY_CYCLES)
        target.copy_(view)
        del view
        client.put("next", {"x": torch.zeros(MIB)}, placement="cuda")
        assert (target == 4).all()


@pytest.mark.parametrize("pinned", [False, True])
def test_host_objects_reach_the_gpu(pinned):
    import torch

    with serving() as (_, client):
        if pinned:
            client.pin_pool()
        client.put("k", {"x": hidden_states().cuda()})
        assert torch.equal(client.get("k")["x"].torch(), hidden_states())
        assert torch.equal(client.get("k")["x"].torch(device="cuda"), hidden_states().cuda())


@each_kind
@pytest.mark.parametrize("new_stream", ["cuda.Stream", "Stream"])
def test_a_stream_keeps_a_hand_off_clear_of_other_work(kind, new_stream):
    import torch

    own, busy = attrgetter(new_stream)(torch)("cuda"), torch.cuda.Stream()
    target = torch.zeros(MIB, device="cuda")

    def hand_off(client, value):
        with client.create("k", {"x": ((MIB,), "float32")}, placement="cuda", stream=own) as draft:
            draft["x"].torch().fill_(value)
        target.copy_(client.take("k")["x"].torch(copy=False, stream=own))

    with serving(f"0:16M{kind}") as (_, client), own:
        hand_off(client, 1)  # mapping a pool or loading a kernel may wait for the device
        with torch.cuda.stream(busy):
            torch.cuda._sleep(20 * BUSY_CYCLES)
        hand_off(client, 2)
        eventually(lambda: reserved(client) == 0)
        assert not busy.query()
        assert (target == 2).all()
