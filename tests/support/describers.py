"""Toy indexes whose describer differs from the installed one: an older revision, or one with a network."""

from contextlib import closing
from dataclasses import replace

from attnindex.ingest.add import add_many
from attnindex.ingest.describing import recipe_of
from attnindex.store import Header, Store
from tests.support.toy import ToyDescriber


class DescriberWithoutKeypoints(ToyDescriber):
    """Describes images as format 1 did."""

    def describe(self, pictures):
        return [replace(description, keypoints=None) for description in super().describe(pictures)]


def add_with(describer, path, images, *, previews=True):
    """Add images as `describer` describes them, and create the index for it if there is none."""
    header = Header(recipe_of(describer), previews, network=describer.network_weights)
    with closing(Store(path, readonly=False, new_header=lambda: header)) as store:
        return add_many(store, describer, previews, images, workers=1, executor=None, progress=None)
