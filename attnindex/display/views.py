"""Results that can show themselves, in a notebook or as a file."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, Self

from attnindex.errors import Error, ImageError
from attnindex.extras import has_pillow
from attnindex.images import Picture, Source, decode, read
from attnindex.results import Explanation, Group, Hit, Illustrated
from attnindex.store import Entry
from attnindex.store.overwriting import check_output

SCENE_FILE_SIDE = 1200  # A scene that has a file is shown at this long side.
SCENE_JPEG_SIDE = 640  # A scene without a file is kept as a JPEG of this long side.


class Hits(Illustrated[Hit]):
    """A list of hits, best first."""

    def _repr_html_(self) -> str:
        from attnindex.display.html import hits_fragment

        return hits_fragment(self)


class Scene:
    """A picture to show later. A caller may keep many results, so this holds only a path or a small JPEG."""

    def __init__(self, source: Source) -> None:
        self._path, self._digest, self._jpeg = source.path, b"", b""
        if source.path:
            self._digest = source.digest
        elif has_pillow():  # Without Pillow, nothing can be shown.
            from attnindex.display.html import picture_jpeg

            picture = decode(source, SCENE_JPEG_SIDE)
            self._jpeg, self._size = picture_jpeg(picture), picture.size

    def picture(self) -> Picture | None:
        """Return the picture, or None if its file has since changed or gone."""
        if not self._path:
            return Picture(decode(read(self._jpeg), SCENE_JPEG_SIDE).pixels, self._size)
        try:
            source = read(self._path)
        except ImageError:
            return None
        return decode(source, SCENE_FILE_SIDE) if source.digest == self._digest else None


class Detections(Hits):
    """The hits of `detect`. They are shown on the `scene`, named by the metadata field `named_by`."""

    def __init__(
        self,
        hits: Iterable[Hit] = (),
        *,
        preview: Callable[[str], bytes | None] | None = None,
        scene: Scene | None = None,
        named_by: Hashable | None = None,
    ) -> None:
        super().__init__(hits, preview=preview)
        self._scene, self._named_by = scene, named_by

    def _repr_html_(self) -> str:
        from attnindex.display.html import detections_fragment

        return detections_fragment(self._scene.picture() if self._scene else None, self, self._named_by)


class Duplicates(Illustrated[list[str]]):
    """Lists of keys, each the versions of one photograph. Their sizes are read only when they are shown.

    `match` is the level that was asked for. `reasons` says, by key, why a member is worse than its keeper.
    """

    def __init__(
        self,
        groups: Iterable[list[str]] = (),
        *,
        preview: Callable[[str], bytes | None] | None = None,
        entry: Callable[[str], Entry] | None = None,
        match: str = "copy",
        reasons: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(groups, preview=preview)
        self._entry, self.match, self.reasons = entry, match, dict(reasons or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"match": self.match, "reasons": self.reasons}

    def _entry_of(self, key: str) -> Entry | None:
        try:
            return self._entry(key) if self._entry else None
        except (Error, KeyError, ValueError):  # The image or the index is no longer there.
            return None

    def _repr_html_(self) -> str:
        from attnindex.display.html import duplicates_fragment

        return duplicates_fragment(self, self._entry_of, self.match, self.reasons)


class Groups(Illustrated[Group]):
    """A list of groups."""

    def _repr_html_(self) -> str:
        from attnindex.display.html import groups_fragment

        return groups_fragment(self)


@dataclass(frozen=True, eq=False)
class DrawnExplanation(Explanation):
    """An explanation that can be drawn as one picture."""

    _index: str = field(repr=False)
    _queries: tuple[Source, ...] = field(repr=False)

    @classmethod
    def of(cls, explanation: Explanation, index: str, query: Source | None) -> Self:
        """Remember the index's path, and the query's name and digest, which `save` must not overwrite."""
        return cls(**vars(explanation), _index=index, _queries=(query.without_content(),) if query else ())

    def save(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the picture, in the format that the suffix names. An open binary file gets a PNG.

        Raises `Error` rather than replace an index, the query, or the original of an indexed image.
        """
        from attnindex.display.explanation import draw_explanation

        if not isinstance(path, str | bytes | os.PathLike):
            path.write(self._repr_png_())
            return
        check_output(path, index=self._index, images=self._queries)
        draw_explanation(self).save(os.path.expanduser(path))  # noqa: PTH111

    def _repr_png_(self) -> bytes:
        from attnindex.display.drawing import encode
        from attnindex.display.explanation import draw_explanation

        return encode(draw_explanation(self), "PNG")
