"""Hidden states from a real vLLM on one node, in speculators on another."""

import json

import numpy as np

from servers.engines import EXTRACTING, hidden_states_connector
from support import needs
from support.nodes import two_nodes
from support.paths import ROOT
from support.processes import script

pytestmark = [needs.gateway, needs.namespaces]
PRODUCER = f"""
    import json
    sys.path.insert(0, {str(ROOT / "tests")!r})
    from servers.engines import engine
    from vllm import SamplingParams
    with engine(sys.argv[1], **json.loads(sys.argv[2])) as llm:
        prompt = {{"prompt_token_ids": list(range(200))}}
        (output,) = llm.generate(prompt, SamplingParams(temperature=0, max_tokens=1))
        print("reply", json.dumps(output.kv_transfer_params))
        input()
"""
TRAINER = """
    import json, shmtensor.speculators
    sample = shmtensor.speculators.ShmtensorTransfer(sys.argv[1]).get_generated(json.loads(sys.argv[2]))
    np.savez(sys.argv[3], **{name: tensor.float().numpy() for name, tensor in sample.items()})
"""


def test_the_reply_names_its_node_and_a_trainer_takes_from_there(llama, tmp_path):
    with two_nodes() as (there, here), there.daemon.client() as beside_vllm:
        connector = hidden_states_connector(socket=there.daemon.socket, node=there.name)
        options = json.dumps({"speculative_config": EXTRACTING, "kv_transfer_config": connector})
        with script(PRODUCER, llama, options, prefix=there.enter) as producer:
            reply = next(line for line in producer.stdout if line.startswith("reply ")).removeprefix("reply ")
            assert json.loads(reply)["node"] == there.name
            states = beside_vllm.get(json.loads(reply)["handle"], 30)["hidden_states"].torch().float().numpy()
        with script(TRAINER, here.daemon.socket, reply, tmp_path / "sample", prefix=here.enter) as trainer:
            assert trainer.wait() == 0
        sample = np.load(tmp_path / "sample.npz")
        assert (
            states.shape[:2] == (200, 4) and states.any() and np.array_equal(sample["hidden_states"], states)
        )
        assert sample["token_ids"].tolist() == list(range(200))
        assert there.holds_nothing() and here.holds_nothing()
