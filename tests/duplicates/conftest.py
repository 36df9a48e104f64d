from contextlib import ExitStack

import pytest

from attnindex import Index
from tests.support.versions import saved


@pytest.fixture
def new(tmp_path):
    """Return a function that stores pictures, or files' contents, under their keys in a new index."""

    def index_of(pictures, *, files=True, **options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        index = stack.enter_context(Index.open(folder / "i.attn", **options))
        for key, picture in pictures.items():
            (folder / key).write_bytes(content := picture if isinstance(picture, bytes) else saved(picture))
            index.add(folder / key if files else content, key, {"key": key})
        return index

    with ExitStack() as stack:
        yield index_of
