"""The processes that share one command under ``torchrun``. A lone process is a team of one."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from camolab.devices import choose_device
from camolab.errors import InputError

T = TypeVar("T")
# One process may wait for the whole of another's share of a comparison.
_PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Team:
    """Every process must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's turns among independent jobs."""
        return items[self.rank :: self.size]

    def part(self, total: int) -> "Part":
        """This process's rows of one batch."""
        start, stop = (-(-total * rank // self.size) for rank in (self.rank, self.rank + 1))
        rows = slice(start, stop) if stop > start else slice(0, 1)
        return Part(self, total, rows, (stop - start) / total)

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank. It waits for them all."""
        values = [value] * self.size
        if self.size > 1:
            with _talking():
                distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        self.gather(None)

    def lead(self, work: Callable[[], T]) -> T:
        """Have the first process alone do this. All get its result, or its complaint."""
        outcome: Any = None
        if self.leads:
            try:
                outcome = work()
            except (InputError, OSError) as error:
                self.gather(error)
                raise
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def sum(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Each tensor summed over the processes, in one message."""
        if self.size == 1:
            return list(tensors)
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        with _talking():
            distributed.all_reduce(flat)
        pieces = flat.split([tensor.numel() for tensor in tensors])
        return [piece.view(like.shape) for piece, like in zip(pieces, tensors, strict=True)]

    def device(self, name: str | torch.device | None) -> torch.device:
        """As ``choose_device``, but each process on a machine takes a GPU of its own."""
        if self.size > 1 and str(name or "cuda") == "cuda" and torch.cuda.is_available():
            name = choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
            torch.cuda.set_device(name)
        return choose_device(name)


@dataclass(frozen=True)
class Part:
    """Attributes:
    weight: the rows' share of the batch. With more processes than rows, a spare one repeats the
        first row at a weight of 0.
    """

    team: Team
    total: int
    rows: slice
    weight: float

    def whole(self, values: Tensor) -> Tensor:
        """The batch's values, from each process's own rows of them."""
        if self.team.size == 1:
            return values
        table = values.new_zeros(self.total, *values.shape[1:])
        if self.weight:
            table[self.rows] = values
        return self.team.sum([table])[0]

    def mean(self, means: Sequence[Tensor]) -> list[Tensor]:
        """Means over the batch, from each process's means over its own rows."""
        if self.team.size == 1:
            return list(means)
        return self.team.sum([mean * self.weight for mean in means])


ALONE = Team()


@cache
def join_team() -> Team:
    """The team that ``torchrun`` started. A program that made its own process group works alone."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or distributed.is_initialized():
        return ALONE
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    try:
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_PATIENCE
        )
    except ValueError as error:
        raise InputError("WORLD_SIZE is set; start camolab with torchrun, or unset it.") from error
    atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), distributed.get_world_size())


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise InputError(
            "Another process of this command has stopped; start them all again with --resume."
        ) from error
