"""How the default preset compares regions."""

from attnindex.presets.default.layout import GREYS, SKETCH
from attnindex.search.matcher import Matcher
from attnindex.search.spaces.centred import CentredSpace
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot


class DefaultMatcher(Matcher):
    sketch, shortlist, crops, featureless_score = SKETCH, 200, True, 0.5

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> GreyAwareSpace:
        return GreyAwareSpace(CentredSpace.of(snapshot, self.options, SKETCH), GREYS)
