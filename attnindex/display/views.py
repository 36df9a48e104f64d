"""Results that can show themselves, in a notebook or as a file."""

import os

from attnindex.results import Explanation, Group, Hit, Illustrated


class Hits(Illustrated[Hit]):
    """A list of hits, best first."""

    def _repr_html_(self) -> str:
        from attnindex.display.html import hits_fragment

        return hits_fragment(self)


class Groups(Illustrated[Group]):
    """A list of groups."""

    def _repr_html_(self) -> str:
        from attnindex.display.html import groups_fragment

        return groups_fragment(self)


class DrawnExplanation(Explanation):
    """An explanation that can be drawn as one picture."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture, in the format that the suffix names."""
        from attnindex.display.explanation import draw_explanation

        draw_explanation(self).save(os.path.expanduser(path))  # noqa: PTH111

    def _repr_png_(self) -> bytes:
        from attnindex.display.explanation import explanation_png

        return explanation_png(self)
