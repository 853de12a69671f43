"""The stages that were materialized after the suite's last run, and that no stored run holds."""

from collections.abc import Iterable

from eval_pipeline.store.store import Store, names_in

_KEPT_BY_A_RUN = ("retrievals", "answers", "scores")
"""The others follow from the inputs, or from these."""


class Unfinished:
    def __init__(self, store: Store, suite: str) -> None:
        self._folder = store.root / "unfinished" / suite

    def add(self, asset: str) -> None:
        if asset in _KEPT_BY_A_RUN:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / asset).touch()

    def clear(self, assets: Iterable[str]) -> None:
        for asset in self.among(assets):
            (self._folder / asset).unlink(missing_ok=True)

    def among(self, assets: Iterable[str]) -> list[str]:
        marked = names_in(self._folder)
        return [asset for asset in assets if asset in marked]
