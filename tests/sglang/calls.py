"""A model with random weights, and the ways in which the tests ask a server for its hidden states."""

import contextlib
import json
import random

import pytest
import requests
import torch
import transformers

import shmtensor
from servers import tiny_models

ASK = {"shmtensor": True}
FULL = {"return_hidden_states_mode": "full", "sleep_on_idle": True}


def llama(folder, layers=2, dtype=torch.bfloat16, **sizes):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**tiny_models.TEXT | sizes, num_hidden_layers=layers)
    transformers.LlamaForCausalLM(config).to(dtype).save_pretrained(folder)
    tokenizer = tiny_models.tokenizer()
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}:"
    tokenizer.save_pretrained(folder)
    return str(folder)


def plug_in(daemon, **options):
    return {"SHMTENSOR_SGLANG": json.dumps({"socket": daemon.socket, **options})}


def prompt(length):
    """New each time, so that it is in no cache."""
    return [random.randrange(256) for _ in range(length)]


def sampling(new_tokens, asks=True, **more):
    given = {"temperature": 0, "ignore_eos": True, "max_new_tokens": new_tokens, **more}
    return given | ({"custom_params": ASK} if asks else {})


def body(token_ids, new_tokens, asks=True, **more):
    """For /generate."""
    given = {"input_ids": token_ids, "sampling_params": sampling(new_tokens, asks)}
    return given | {"return_hidden_states": True} | more


def stock_rows(output):
    """SGLang's own lists: one for the prompt, and then a row for each step."""
    prefilled, *decoded = output["meta_info"]["hidden_states"]
    return torch.tensor(prefilled + decoded)


def taken(client, reply):
    """As for vLLM."""
    with client.take(reply["handle"], timeout=60) as sample:
        assert set(sample) == {"hidden_states", "token_ids"} and sample["token_ids"].dtype == "int64"
        return sample["hidden_states"].torch(), sample["token_ids"].numpy().tolist()


def followed(client, reply):
    rows = torch.cat([rows.torch() for rows in client.follow(reply["handle"], timeout=60)])
    client.remove(reply["handle"])
    return rows


def assert_aborted(follower):
    """Keeps none of its rows, which would hold the stream's memory."""
    with pytest.raises(shmtensor.Aborted):
        while next(follower) is not None:
            pass


def handle_in(output):
    return output["meta_info"]["hidden_states"]


@contextlib.contextmanager
def streamed(server, path, **given):
    """Gives the events. Leaving hangs up."""
    with requests.post(server.url + path, json=given | {"stream": True}, stream=True, timeout=300) as reply:
        assert reply.ok, reply.text
        lines = (line.removeprefix(b"data: ") for line in reply.iter_lines(chunk_size=None) if line)
        yield (json.loads(line) for line in lines if line != b"[DONE]")


def flush_cache(server):
    assert requests.post(server.url + "/flush_cache", params={"timeout": 60}, timeout=120).ok


def is_empty(client):
    stats = client.stats()
    return stats["reserved_bytes"] == stats["objects"] == stats["drafts"] == 0
