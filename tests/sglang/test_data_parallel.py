"""With two schedulers, each writes its own requests, and hears of all that are withdrawn."""

import torch

from support.processes import eventually
from tests.sglang import calls
from tests.sglang.calls import body, handle_in, prompt, stock_rows, streamed, taken
from tests.sglang.server import serving


def test_two_schedulers_with_the_default_options(daemon, client, tmp_path):
    variables = {"SHMTENSOR_SGLANG": "1", "SHMTENSOR_SOCKET": daemon.socket}
    variables["SGLANG_CPU_OMP_THREADS_BIND"] = "0|1"  # or it wants a NUMA node for each
    with serving(calls.llama(tmp_path), tmp_path / "log", variables, dp_size=2, **calls.FULL) as server:
        for rank in (0, 1):
            ids = prompt(40)
            expected = server.post(
                "/generate", **body(ids, 5, False, routed_dp_rank=rank, cache_salt=str(rank))
            )
            output = server.post("/generate", **body(ids, 5, routed_dp_rank=rank))
            assert output["meta_info"]["dp_rank"] == rank
            assert torch.equal(taken(client, handle_in(output))[0][:, 0].float(), stock_rows(expected))
            with streamed(server, "/generate", **body(ids, 3000, routed_dp_rank=rank)) as events:
                follower = client.follow(handle_in(next(events))["handle"], timeout=60)
            calls.assert_aborted(follower)
        eventually(lambda: calls.is_empty(client))
