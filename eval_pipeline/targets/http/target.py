"""The target of `type: http`. Its client is slow to import, so that waits until it opens."""

from contextlib import AbstractContextManager

from eval_pipeline.targets.base import Ask
from eval_pipeline.targets.http.options import HttpOptions
from eval_pipeline.targets.setup import Setup


class HttpTarget(HttpOptions):
    def open(self, setup: Setup) -> AbstractContextManager[Ask]:
        from eval_pipeline.targets.http.client import connected

        return connected(self)
