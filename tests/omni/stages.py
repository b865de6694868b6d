"""vllm-omni's own code for each way in which its stages exchange payloads, called as its engines call it.

Only the models are missing, which need a GPU. Noise stands for their outputs.
"""

import time
from types import SimpleNamespace

import torch
from vllm import SamplingParams
from vllm.v1.core.sched.request_queue import FCFSRequestQueue
from vllm.v1.request import RequestStatus
from vllm_omni.distributed.omni_connectors import ConnectorSpec, OmniConnectorFactory
from vllm_omni.distributed.omni_connectors.kv_transfer_manager import OmniKVCacheConfig, OmniKVTransferManager
from vllm_omni.distributed.omni_connectors.transfer_adapter.chunk_transfer_adapter import (
    OmniChunkTransferAdapter,
)
from vllm_omni.model_executor.stage_input_processors import qwen3_omni
from vllm_omni.request import OmniRequest
from vllm_omni.worker.omni_connector_model_runner_mixin import OmniConnectorModelRunnerMixin

from omni.payloads import described, noise
from support.processes import eventually

STOCK = {"name": "SharedMemoryConnector", "extra": {}}
WIDTH, PROMPT, LAYER = 2048, 20, 24  # a prompt's states are large enough to go as tensors


def ours(daemon, **options):
    return {"name": "ShmtensorConnector", "extra": {"shmtensor": {"socket": daemon.socket, **options}}}


def request_of(name):
    """Its id within a stage is not the one that the stages share."""
    return OmniRequest(f"{name}-own", list(range(PROMPT)), SamplingParams(), None, external_req_id=name)


def _model_config(spec, stage, processor, **more):
    return SimpleNamespace(
        stage_id=stage,
        stage_connector_config=spec,
        worker_type="generation" if stage == 2 else "ar",
        custom_process_next_stage_input_func=processor and f"{qwen3_omni.__name__}.{processor}",
        hf_config=SimpleNamespace(talker_config=SimpleNamespace(accept_hidden_layer=LAYER)),
        **more,
    )


class Bare:
    """A connector from the factory."""

    def __init__(self, spec, stage=0):
        extra = {**spec["extra"], "stage_id": stage}
        self.connector = OmniConnectorFactory.create_connector(ConnectorSpec(spec["name"], extra))
        self.cleanup, self.health, self.close = (
            getattr(self.connector, name) for name in ("cleanup", "health", "close")
        )

    def put(self, key, payload):
        return self.connector.put("0", "1", key, payload)[0]

    def get(self, key):
        found = self.connector.get("0", "1", key)
        return found and described(found[0])

    def run(self, function, *arguments):
        return function(self.connector, *arguments)


class Scheduler:
    """The chunk adapter of Qwen3-Omni's thinker (stage 0), talker (1) or decoder of sound (2)."""

    def __init__(self, spec, stage):
        processor = ["thinker2talker_async_chunk", "talker2code2wav_async_chunk", None][stage]
        model = _model_config(spec, stage, processor, async_chunk=True)
        config = SimpleNamespace(model_config=model, scheduler_config=SimpleNamespace(max_num_seqs=1000))
        self.adapter, self.stage = OmniChunkTransferAdapter(config), stage
        self.requests, self.running, self.received = {}, [], {}
        self.close, self.failed = self.adapter.shutdown, self.adapter.collect_failed_send_request_ids

    def admit(self, *names):
        for request in map(request_of, names):
            request.status = RequestStatus.RUNNING
            self.requests[request.request_id] = request
            self.running.append(request)
            self.received[request.external_req_id] = []

    def generate(self, name, steps, *, finish=False):
        """A thinker's first chunk takes two steps, and each later one takes one."""
        if f"{name}-own" not in self.requests:
            self.admit(name)
        request = self.requests[f"{name}-own"]
        for left in reversed(range(steps)):
            output = self._output(f"{name} {request.num_computed_tokens}", request.num_computed_tokens == 0)
            request.num_computed_tokens = (request.num_computed_tokens or PROMPT - 1) + 1
            request.append_output_token_ids(left)
            if finish and left == 0:
                request.status = RequestStatus.FINISHED_STOPPED
            self.adapter.save_async(output, request)
        if finish:
            self.finish(name)

    def _output(self, seed, is_prompt):
        if self.stage == 1:
            return {"codes.audio": noise(1, 16, dtype=torch.uint8, seed=seed).long() + 1}
        rows = PROMPT if is_prompt else 1
        states = {f"hidden_states.layer_{n}": noise(rows, WIDTH, seed=f"{seed} {n}") for n in (0, LAYER)}
        return states | {"embed.tts_pad": noise(1, 1, WIDTH)}

    def flush(self):
        """Waits until the adapter's thread has put all that was generated."""
        senders = self.adapter._sender_tokens

        def is_idle():
            time.sleep(0.01)
            return not self.adapter._pending_save_reqs and not any(
                s.in_flight for s in list(senders.values())
            )

        eventually(lambda: is_idle() and is_idle(), 60)

    def step(self):
        """One round of scheduling. Gives the requests that have had their last chunk."""
        waiting = FCFSRequestQueue()
        self.adapter.process_pending_chunks(waiting, self.running, scheduler_requests=self.requests)
        ready = [each for each in self.running if each.request_id in self.adapter.requests_with_ready_chunks]
        for request in ready:
            chunk = [request.additional_information, request.prompt_token_ids]
            self.received[request.external_req_id].append(described(chunk))
        scheduled = SimpleNamespace(req_ids=[request.request_id for request in ready])
        output = SimpleNamespace(scheduled_new_reqs=[], scheduled_cached_reqs=scheduled)
        self.adapter.postprocess_scheduler_output(output, self.requests)
        self.adapter.restore_queues(waiting, self.running, self.requests)
        return [r.external_req_id for r in ready if self.adapter.is_done_receiving_chunks(r.request_id)]

    def receive(self, name, count=None):
        """All of its chunks so far, once it has that many; or else its last, which finishes it."""
        if f"{name}-own" not in self.requests:
            self.admit(name)

        def has_enough():
            self.step()
            is_done = self.adapter.is_done_receiving_chunks(f"{name}-own")
            is_read = is_done and f"{name}-own" not in self.adapter._finished_load_reqs
            return is_read if count is None else len(self.received[name]) >= count

        eventually(has_enough)
        if count is None:
            self.finish(name)
        return self.received[name]

    def finish(self, name):
        self.adapter.cleanup_receiver(f"{name}-own")
        self._free(name)

    def abort(self, *names):
        self.adapter.finish_requests(
            [f"{name}-own" for name in names], RequestStatus.FINISHED_ABORTED, self.requests
        )
        for name in names:
            self._free(name)

    def _free(self, name):
        if (request := self.requests.pop(f"{name}-own", None)) in self.running:
            self.running.remove(request)


class Runner(OmniConnectorModelRunnerMixin):
    """A model runner's transport of whole payloads, from Qwen3-Omni's thinker (stage 0) to its talker."""

    def __init__(self, spec, stage):
        processor = "thinker2talker_full_payload" if stage == 0 else None
        self.model_config = _model_config(spec, stage, processor, async_chunk=False)
        self.init_omni_connectors(self.model_config)
        self.close = self.shutdown_omni_connectors

    def send(self, name):
        output = {f"hidden_states.layer_{n}": noise(300, WIDTH, seed=f"{name} {n}") for n in (0, LAYER)}
        request = request_of(name)
        assert self.send_full_payload_outputs(None, {request.request_id: (output, request)})
        eventually(lambda: not self._pending_save_counts.get(request.request_id))
        self.cleanup_finished_request(request.request_id)

    def expect(self, name):
        self.register_chunk_recv(request_of(name))

    def receive(self, name):
        self.expect(name)
        payload = eventually(lambda: self.recv_full_payload_inputs(None))[f"{name}-own"]
        self.cleanup_finished_request(f"{name}-own")
        return described(payload)

    def receive_at_once(self, name):
        """As a diffusion stage does."""
        return described(self.recv_stage_payload(name, "0", "1", retry_seconds=1))


class KvCaches:
    def __init__(self, spec, stage):
        config = OmniKVCacheConfig(
            {"type": spec["name"], **spec["extra"]},
            from_stage="0",
            to_stage="1",
            stage_id=stage,
            need_send_cache=stage == 0,
            need_recv_cache=stage == 1,
        )
        self.manager = OmniKVTransferManager(config)
        self.close = self.manager.close

    def send(self, name):
        layers = [tuple(noise(8, 16, 4, 128, seed=f"{n} {kind}") for kind in "kv") for n in range(3)]
        finished = {name: {"block_ids": [5, 1, 2], "seq_len": 40}}
        return self.manager.handle_finished_requests_kv_transfer(finished, layers, 16, "bfloat16")

    def receive(self, name):
        cache, _ = self.manager.receive_kv_cache_for_request(name)
        return cache and described(cache)
