"""A progress bar, for a terminal or a notebook."""

from typing import Any, Self


class Bar:
    """It appears with its first update, if it is wanted."""

    def __init__(self, is_wanted: bool, **style: Any) -> None:
        self._is_wanted = is_wanted
        self._style = style
        self._bar: Any = None

    def __call__(self, done: float, total: float | None) -> None:
        if not self._is_wanted:
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=total, **self._style)
        if done < self._bar.n or total != self._bar.total:
            self._bar.reset(total)
        self._bar.update(min(done, total or done) - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_wanted = False
        if self._bar is not None:
            self._bar.close()
