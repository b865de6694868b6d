"""Two real servers of one model, with and without the variable, and what reaches their schedulers."""

import contextlib
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor

import requests
import torch

from servers.chats import data_url
from tests.sglang import media_spy
from tests.sglang.server import serving

_numbers = itertools.count()


def part(kind, file):
    """`file` is a URL, or a file's content."""
    url = file if isinstance(file, str) else data_url(f"{kind}/any", file)
    return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}


class Spied:
    def __init__(self, server, folder):
        self.server, self._folder = server, folder

    def body(self, *parts):
        chat = [{"role": "user", "content": [*parts, {"type": "text", "text": "What is it?"}]}]
        return {"messages": chat, "rid": f"media{next(_numbers)}", "temperature": 0, "max_tokens": 2}

    def post(self, body, path="/v1/chat/completions"):
        return requests.post(self.server.url + path, json=body, timeout=300)

    def seen(self, body):
        file = self._folder / body["rid"]
        seen = torch.load(file, weights_only=False)
        file.unlink()
        return seen

    def ask(self, *parts):
        """What the scheduler got, and the answer."""
        body = self.body(*parts)
        reply = self.post(body)
        assert reply.ok, reply.text
        return self.seen(body) | {"answer": reply.json()["choices"][0]["message"]["content"]}


class Pair:
    def __init__(self, stock, ours):
        self.stock, self.ours = stock, ours

    def counts(self):
        counts = {kind: self.ours.server.counts(kind) for kind in ("image", "video", "audio")}
        return {(kind, outcome): n for kind, own in counts.items() for outcome, n in own.items()}

    def assert_alike(self, *parts):
        """Gives what the plug-in has counted, such as {"image miss": 2}."""
        before = self.counts()
        ours, stock = self.ours.ask(*parts), self.stock.ask(*parts)
        assert stock["items"]
        assert_equal(*({**seen, "cpu_seconds": None, "segments": None} for seen in (ours, stock)))
        grown = {" ".join(key): n - before.get(key, 0) for key, n in self.counts().items()}
        return {name: n for name, n in grown.items() if n}

    def refusals(self, *parts):
        """Ours, and stock's."""
        replies = [each.post(each.body(*parts)) for each in (self.ours, self.stock)]
        assert replies[0].status_code == replies[1].status_code == 400, [reply.text for reply in replies]
        return [reply.json()["message"] for reply in replies]


def assert_equal(ours, stock):
    assert type(ours) is type(stock)
    if isinstance(stock, torch.Tensor):
        assert (ours.dtype, ours.shape) == (stock.dtype, stock.shape)
        assert torch.equal(ours, stock)
    elif isinstance(stock, dict):
        assert ours.keys() == stock.keys()
        assert_equal([ours[name] for name in stock], list(stock.values()))
    elif isinstance(stock, list | tuple):
        for pair in zip(ours, stock, strict=True):
            assert_equal(*pair)
    else:
        assert ours == stock


@contextlib.contextmanager
def pair_of(model, folder, socket, variables=None, **flags):
    """The two start side by side."""
    info = folder / "shmtensor_spy-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shmtensor-spy\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[sglang.srt.plugins]\nspy = {media_spy.__name__}:register")
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(folder)])
    common = {"PYTHONPATH": paths, media_spy.FOLDER: str(folder), **(variables or {})}

    with contextlib.ExitStack() as stack:

        def start(name, variable):
            own = common | {"SHMTENSOR_SGLANG": variable}
            server = serving(model, folder / f"{name}.log", own, enable_metrics=True, **flags)
            return Spied(stack.enter_context(server), folder)

        with ThreadPoolExecutor(2) as threads:
            started = list(threads.map(start, ("stock", "ours"), ("", json.dumps({"socket": socket}))))
        yield Pair(*started)
