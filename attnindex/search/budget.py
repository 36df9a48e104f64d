"""How much work a search does: the tuned numbers, and the budget that follows from them for one query."""

from dataclasses import dataclass
from typing import NamedTuple


class VotePass(NamedTuple):
    """One reading of the inverted file.

    Attributes
    ----------
    num_probes
        The lists that a query keypoint reads, on average.
    num_votes
        The nearest postings in those lists, which the keypoint votes for.
    num_hypotheses
        The images with the most votes, whose voting keypoints are checked for geometric consistency.
    min_hypothesis_score
        The number of consistent keypoints that such an image needs to stay a candidate.
    num_aligned
        The best candidates, which are aligned with the query.
    """

    num_probes: float
    num_votes: int
    num_hypotheses: int
    min_hypothesis_score: float
    num_aligned: int


class Budget(NamedTuple):
    """The work that one query may do.

    Attributes
    ----------
    k
        The number of hits to find.
    vote_passes
        The readings of the inverted file, cheapest first. They stop when one has verified an image.
    shortlist, wide_shortlist
        The images that are scored by their regions; and how many are if their codes show no close match.
    num_rescanned
        The images that the scan's second pass chooses the shortlist from.
    num_aligned_by_regions
        The best images by regions, which are aligned whether or not they have votes.
    num_spare_checks
        The images whose detail is still compared once there are `k` verified hits, in case they agree better.
    exact
        Whether every image is scored and aligned.
    until_verified
        Whether a verified image spares the scan of the codes. That loses the weak views which only regions
        find, so it serves a search for one answer alone.
    """

    k: int
    vote_passes: tuple[VotePass, ...]
    shortlist: int
    wide_shortlist: int
    num_rescanned: int
    num_aligned_by_regions: int
    num_spare_checks: int
    exact: bool
    until_verified: bool


@dataclass(frozen=True)
class SearchOptions:
    """The numbers behind a budget. They trade time against agreement with an exact search."""

    # The quick pass over the inverted file, which finds an easy view of an object.
    max_quick_hits: int = 20  # A search for more hits skips this pass, which would find too few.
    max_quick_size: int = 20_000  # In a larger index, only a search for one answer starts with this pass.
    quick_probes: float = 1.5  # The lists that a keypoint reads in a small index.
    max_quick_work: int = 700_000  # Lists grow with the index, so probes times images are held below this.
    quick_votes: int = 64  # A keypoint votes for this many of its nearest postings.
    min_quick_hypotheses: int = 48  # At least this many images are checked for geometric consistency.
    max_quick_hypotheses: int = 100  # At most this many are, however large the index.
    min_quick_score: float = 1.5  # An image with fewer consistent keypoints is left to the thorough pass.

    # The thorough pass, which finds a hard view. Hundreds of images may have more votes than such a view.
    probes: float = 10  # The lists that a keypoint reads in a small index.
    max_work: int = 2_500_000  # Probes times images are held below this.
    votes: int = 192  # A keypoint votes for this many of its nearest postings.
    min_hypotheses: int = 300  # At least this many images are checked for geometric consistency.
    max_hypotheses: int = 800  # At most this many are, however large the index.

    # Both passes.
    images_per_hypothesis: int = 50  # Between its limits, one image in this many is checked for consistency.
    votes_per_aligned: int = 2  # A long list of candidates needs this many votes a keypoint for each.
    min_aligned: int = 32  # At least this many of the best candidates are aligned with the query.
    images_per_aligned_by_votes: int = 1500  # For a list of hits, align one candidate for every 1,500 images.
    max_aligned_by_votes: int = 64  # The size of the index alone never calls for more than this many.
    aligned_per_hit: int = 3  # This many are aligned for each hit, by votes and again by regions.

    # Verifying.
    spare_checks: int = 2  # Once there are enough verified hits, this many more images are checked.

    # The scan of the codes, and scoring by regions.
    shortlist_per_hit: int = 8  # A long list of hits needs a longer shortlist than the preset's.
    boxed_shortlist_factor: int = 2  # A box is one region, whose code says less and is quicker to score.
    wide_shortlist_factor: int = 2  # Among weak matches alone the codes rank poorly, so more are scored,
    ample_share: float = 0.02  # unless the shortlist is this share of the images already.
    hits_per_group: int = 2  # With `group_by`, each round finds this many hits for each group.
    rescanned_share: float = 0.04  # The scan's second pass reads this share of the images.
    min_rescanned: int = 2000  # It reads at least this many.
    max_rescanned: int = 12_000  # It reads at most this many.
    images_per_aligned: int = 2000  # Align one of the best by regions for every 2,000 images.
    max_aligned_by_size: int = 64  # The size of the index alone never calls for more than this many.

    def budget(
        self,
        size: int,
        num_allowed: int,
        k: int,
        shortlist: int,
        *,
        boxed: bool = False,
        exact: bool = False,
        until_verified: bool = False,
    ) -> Budget:
        """Return the budget for `k` hits among `num_allowed` of `size` images, given the `shortlist`."""
        shortlist = max(shortlist, self.shortlist_per_hit * k) * (self.boxed_shortlist_factor if boxed else 1)
        is_ample = shortlist >= self.ample_share * num_allowed
        num_aligned = size if exact else max(self.min_aligned, self.aligned_per_hit * k)
        by_votes = min(size // self.images_per_aligned_by_votes, self.max_aligned_by_votes)
        thorough = self.thorough_pass(size, num_aligned if until_verified else max(num_aligned, by_votes))
        starts_quickly = until_verified or (k <= self.max_quick_hits and size <= self.max_quick_size)
        quick = VotePass(
            num_probes=min(self.quick_probes, self.max_quick_work / size),
            num_votes=max(self.quick_votes, self.votes_per_aligned * num_aligned),
            num_hypotheses=self._hypotheses(size, self.min_quick_hypotheses, self.max_quick_hypotheses),
            min_hypothesis_score=self.min_quick_score,
            num_aligned=num_aligned,
        )
        by_size = min(num_allowed // self.images_per_aligned, self.max_aligned_by_size)
        return Budget(
            k=k,
            vote_passes=(quick, thorough) if starts_quickly else (thorough,),
            shortlist=size if exact else shortlist,
            wide_shortlist=shortlist * (1 if is_ample else self.wide_shortlist_factor),
            num_rescanned=int(
                min(max(self.rescanned_share * num_allowed, self.min_rescanned), self.max_rescanned)
            ),
            num_aligned_by_regions=max(self.aligned_per_hit * k, by_size),
            num_spare_checks=size if exact else self.spare_checks,
            exact=exact,
            until_verified=until_verified,
        )

    def thorough_pass(self, size: int, num_aligned: int) -> VotePass:
        """Return the thorough pass over an index of `size` images, which proposes `num_aligned` of them."""
        return VotePass(
            num_probes=min(self.probes, self.max_work / size),
            num_votes=max(self.votes, self.votes_per_aligned * num_aligned),
            num_hypotheses=self._hypotheses(size, self.min_hypotheses, self.max_hypotheses),
            min_hypothesis_score=0,
            num_aligned=num_aligned,
        )

    def _hypotheses(self, size: int, lowest: int, highest: int) -> int:
        return min(max(size // self.images_per_hypothesis, lowest), highest)


DEFAULT_OPTIONS = SearchOptions()
