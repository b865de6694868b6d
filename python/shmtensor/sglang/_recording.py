"""Makes sure that each token of a request has one row, whichever steps computed it."""

from collections.abc import Sequence

import torch

from ._deliveries import Delivery


class Recording:
    """For the scheduler's thread. What goes wrong here fails the delivery, and never the step."""

    def __init__(self, delivery: Delivery, hidden_size: int, is_last_only: bool) -> None:
        self.delivery, self._hidden_size, self._is_last_only = delivery, hidden_size, is_last_only
        self._count = 0  # of the tokens so far
        self._last: torch.Tensor | None = None

    def expect(self, prompt_tokens: int, new_tokens: int) -> None:
        """Before the first rows, when SGLang has expanded the prompt's images and limited the output."""
        self.delivery.most_rows = 1 if self._is_last_only else prompt_tokens + max(new_tokens - 1, 0)
        self.delivery.prompt_tokens = prompt_tokens

    def add(self, position: int, step: torch.Tensor, start: int, count: int) -> None:
        """`count` rows of the whole step, from `start` on, are those of the tokens from `position` on."""
        # After a retraction the earlier rows come again. The first stay, since a follower may have them.
        skipped = count - 1 if self._is_last_only else self._count - position
        if count <= max(skipped, 0) or not self.delivery.is_wanted:
            return
        if skipped < 0 or start + count > len(step):
            self._fail_at(self._count)
            return
        try:
            rows = self._copy_of(step[start + skipped : start + count])
        except RuntimeError as error:  # torch's, for a lack of memory
            self.delivery.fail(error)
            return
        self._count = position + count
        if self._is_last_only:
            self._last = rows
        else:
            self.delivery.append(rows)

    def finish(self, token_ids: Sequence[int]) -> None:
        """`token_ids` are those that the model has seen."""
        if self._count != len(token_ids):
            self._fail_at(min(self._count, len(token_ids)))
        elif self._last is not None:
            self.delivery.append(self._last)
            self.delivery.end(token_ids[-1:])
        else:
            self.delivery.end(token_ids)

    def _copy_of(self, rows: torch.Tensor) -> torch.Tensor:
        """The next step may use the same memory, and SGLang has left no room on the GPU."""
        width = rows[0].numel()
        size = self._hidden_size if width % self._hidden_size == 0 else width  # layers lie side by side
        return rows.detach().to("cpu", copy=True).reshape(len(rows), -1, size)

    def _fail_at(self, position: int) -> None:
        self.delivery.fail(f"SGLang gave no hidden state for the request's token at index {position}")
