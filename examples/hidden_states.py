"""A server runs a language model and hands its hidden states to another process, token by token.

python examples/hidden_states.py
"""

import asyncio
import hashlib
import multiprocessing
import time
from multiprocessing.connection import Connection
from typing import Any

import torch

import shmtensor

MODEL = "distilbert/distilgpt2"
PATIENCE = 240  # seconds; the first run downloads the model

# Name, prompt, tokens to generate, and whether the consumer aborts it after the first token.
REQUESTS = [
    ("req/1", "Shared memory is", 6, False),
    ("req/2", "Once upon a time", 500, True),
    ("req/3", "The quickest way to the harbour", 4, False),
    ("req/4", "Nobody waits for", 500, True),
]


def say(line: str) -> None:
    print(line + "\n", end="", flush=True)  # one write, since two processes share the output


def fingerprint(states: list[torch.Tensor]) -> str:
    rows = torch.cat(states)
    digest = hashlib.sha256(rows.view(torch.uint8).numpy().tobytes()).hexdigest()
    return f"{rows.dtype}{list(rows.shape)} {digest[:16]}"


@torch.inference_mode()
def step(model: Any, ids: list[int]) -> tuple[torch.Tensor, int]:
    """The last layer's hidden states, and the next token. A real server would keep a KV cache."""
    hidden = model.transformer(torch.tensor([ids]), use_cache=False).last_hidden_state[0]
    return hidden, int(model.lm_head(hidden[-1]).argmax())


async def generate(client: shmtensor.AsyncClient, model: Any, name: str, ids: list[int], count: int) -> None:
    hidden, token = await asyncio.to_thread(step, model, ids)
    sent = [hidden]
    await client.put(f"{name}/prompt", {"hidden": hidden}, ttl=600)
    try:
        stream = await client.create_stream(
            f"{name}/tokens", hidden.shape[1:], hidden.dtype, max_rows=count, ttl=600
        )
        async with stream:  # ended on exit, or aborted by a cancellation
            for _ in range(count):
                ids.append(token)
                hidden, token = await asyncio.to_thread(step, model, ids)
                stream.append(hidden[-1])
                sent.append(hidden[-1:])
    except asyncio.CancelledError:
        # The put had finished, so it is ours to take back.
        await client.remove(f"{name}/prompt", missing_ok=True)
        raise
    say(f"{name} sent {fingerprint(sent)}")


async def serve(socket: str, inbox: Connection) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer  # only the server needs them

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    tasks: dict[str, asyncio.Task[None]] = {}
    async with shmtensor.AsyncClient(socket) as client:
        while True:
            match await asyncio.to_thread(inbox.recv):
                case ("generate", name, prompt, count):
                    ids = tokenizer(prompt)["input_ids"]
                    tasks[name] = asyncio.create_task(generate(client, model, name, ids, count))
                case ("abort", name):
                    tasks[name].cancel()
                case _:
                    await asyncio.wait(tasks.values())  # a stream's reader may finish before its writer
                    return


def run_server(socket: str, inbox: Connection) -> None:
    asyncio.run(serve(socket, inbox))


async def request(
    client: shmtensor.AsyncClient, server: Connection, name: str, prompt: str, count: int, abort: bool
) -> None:
    server.send(("generate", name, prompt, count))
    with await client.get(f"{name}/prompt", timeout=PATIENCE) as prompt_states:
        received = [prompt_states["hidden"].torch()]
    try:
        async for rows in client.follow(f"{name}/tokens", timeout=PATIENCE):
            received.append(rows.torch())
            if abort and len(received) == 2:
                server.send(("abort", name))
    except shmtensor.Aborted:
        say(f"{name} aborted")
    else:
        await client.remove(f"{name}/prompt")
        await client.remove(f"{name}/tokens")
        say(f"{name} received {fingerprint(received)}")


async def consume(socket: str, server: Connection) -> None:
    async with shmtensor.AsyncClient(socket) as client:
        await asyncio.gather(*(request(client, server, *fields) for fields in REQUESTS))
        # An object's memory stays reserved while anybody holds a lease on it, and both processes still run.
        deadline = time.monotonic() + 10
        while (reserved := (await client.stats())["reserved_bytes"]) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        say(f"left: {len(client.list())} objects, {reserved} bytes")


def main() -> None:
    context = multiprocessing.get_context("spawn")
    inbox, outbox = context.Pipe(duplex=False)
    with shmtensor.Daemon(capacity="64M") as daemon:
        server = context.Process(target=run_server, args=(daemon.socket, inbox), daemon=True)
        server.start()
        asyncio.run(consume(daemon.socket, outbox))
        outbox.send(("stop",))
        server.join()


if __name__ == "__main__":
    main()
