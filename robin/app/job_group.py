"""`Jobs`, with the features that a package can use before there is an app."""

from typing import Unpack

from robin.client.registry import JobsBase
from robin.features.limiters.kinds import Limiters
from robin.jobs.options import CommonOptions


class Jobs(JobsBase):
    """Jobs for a package or library that must not import the app. They are pushed through the app that includes it."""

    def __init__(self, **defaults: Unpack[CommonOptions]) -> None:
        super().__init__(**defaults)
        self.limiter = Limiters(lambda: self._find_client("This limiter").stores)
