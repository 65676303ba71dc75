"""`app.batches`: makes and finds batches."""

import os
from collections.abc import Sequence
from itertools import islice

from robin.client.client import Client
from robin.features.batches import storage
from robin.features.batches.batch import Batch, UnsavedBatch
from robin.features.batches.leases import LeaseRenewer
from robin.model import validators
from robin.model.text import shorten

MAX_TAGS = 100
_MAX_DESCRIPTION = 10_000


class Batches:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._holds = LeaseRenewer(client.config)

    def get(self, bid: str) -> Batch:
        """This makes no round trip, so a batch that is gone shows only when it is used."""
        return Batch(self._client, self._client.store(), self._holds, validators.word("A bid", bid))

    def _new(self, description: str, tags: Sequence[str], atomic: bool, standalone: bool) -> Batch:
        if not isinstance(description, str) or len(description) > _MAX_DESCRIPTION:
            validators.refuse("description", f"text of {_MAX_DESCRIPTION:,} characters at most", description)
        if len(tags := list(dict.fromkeys(validators.labels("tags", tags)))) > MAX_TAGS:
            validators.refuse("tags", f"{MAX_TAGS} at most", len(tags))
        flags = validators.flag("atomic", atomic), validators.flag("standalone", standalone)
        draft = UnsavedBatch(shorten(description, _MAX_DESCRIPTION), tags, *flags, [])
        return Batch(self._client, self._client.store(), self._holds, os.urandom(12).hex(), draft)

    def _of_job(self, bid: str) -> Batch:
        return Batch(self._client, self._client.stores.own(), self._holds, bid)

    def list(self, *, tag: str | None = None, limit: int | None = None) -> Sequence[Batch]:
        """Those that have not expired, from the newest."""
        store = self._client.store()
        index = storage.index_key(store, tag=None if tag is None else validators.label("A tag", tag))
        most = validators.optional(validators.whole(0))("limit", limit)
        return [self.get(each["bid"]) for each in islice(storage.listed(store, index, newest_first=True), most)]
