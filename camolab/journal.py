"""Numbered pieces of work, each written down as it is done, so that none is done twice."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from camolab.team import ALONE, Team


@dataclass(frozen=True)
class Journal:
    """Attributes:
    folder: where each process appends its lines; None to keep nothing.
    team: the processes that share the pieces.
    """

    folder: Path | None = None
    team: Team = ALONE
    progress: bool = False

    def results(
        self, name: str, count: int, work: Callable[[Sequence[int]], Iterable[Any]], unit: str
    ) -> Iterator[Any]:
        """Every piece's result in order, as JSON holds it.

        Args:
            work: from the numbers of the pieces that are left to their results, one at a time.
        """
        done = self.team.lead(lambda: self._read(name))
        pending = self.team.share([number for number in range(count) if number not in done])
        bar = tqdm(work(pending), name, len(pending), unit=unit, disable=not self.progress)
        fresh = (
            (number, self._write(name, number, result))
            for result, number in zip(bar, pending, strict=True)
        )
        if self.team.size > 1:
            for others in self.team.gather(dict(fresh)):
                done |= others
        for number in range(count):
            yield done.pop(number) if number in done else next(fresh)[1]
        next(fresh, None)  # Ends the progress bar.

    def _read(self, name: str) -> dict[int, Any]:
        done = {}
        for path in self.folder.glob(f"{name}.*.jsonl") if self.folder else ():
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # A line that a crash cut short has no closing bracket.
                    number, result = json.loads(line)
                    done[number] = result
        return done

    def _write(self, name: str, number: int, result: Any) -> Any:
        line = json.dumps([number, result])
        if self.folder is not None:
            self.folder.mkdir(exist_ok=True)
            with (self.folder / f"{name}.{self.team.rank}.jsonl").open("a") as file:
                file.write(f"\n{line}")
        return json.loads(line)[1]
