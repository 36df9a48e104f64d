"""Whether a followed thing is the stored object: how the verdicts of several frames add up."""

from statistics import fmean

from attnindex.matching.confidence import MIN_VERIFIED_CONFIDENCE, confidence_of
from attnindex.matching.verdict import Verdict

# A thing becomes sure when the mean log-odds of its last searches say so. Frames in a row are much alike,
# so their sum would claim too much. A thing that fails is still followed, or else a look-alike would be tried
# afresh until it had two lucky frames.
MIN_SEARCHES = 2
MAX_SEARCHES = 3
MIN_SEARCH_LOG_ODDS = -6.0  # One search counts for no less than this,
MAX_SEARCH_LOG_ODDS = 4.0  # and for no more than this.
UNALIGNED_LOG_ODDS = -3.0  # A search that finds no alignment counts for this.
MIN_CLEAR_GEOMETRY = 2.0  # With this much `geometry`, low log-odds mean a difference, and not a poor view.
MIN_SURE_MEAN = -1.25  # A thing stops being sure when the running mean of its log-odds falls to this.
MIN_PROVING_SEARCHES = 4  # A thing that was verified this often may come to differ, as it turns or reflects.
SETTLING_FRAMES = 8  # Its differences then count only for this many frames after a sudden change.
# A sibling that takes a thing's place may differ by no more than a word. So if any cells change suddenly
MIN_FIRM_MEAN = 2.5  # while the running mean is this high,
MAX_DOUBTED_FRAMES = 8  # the thing must be verified again within this many frames.
DOUBTED_INTERVAL = 3  # Meanwhile it is searched for once in this many frames.
MAX_UNJUDGED_FRAMES = 30  # After this many frames with no informative search, it gets one of its own.


class Belief:
    """What the searches at one followed thing have shown.

    Attributes
    ----------
    sure, confidence
        Whether it is reported; and the confidence of the last search that verified it.
    unverified
        The frames since that search, or since it was doubted or stopped being sure.
    """

    def __init__(self) -> None:
        self.sure, self.confidence, self.unverified = False, 0.0, 0
        self._was_sure = False
        self._history: list[float] = []  # The log-odds of the last, while it is not sure.
        self._mean_log_odds = 0.0  # Their running mean, while it is.
        self._times_verified = 0  # The searches that have verified it.
        self._unjudged_frames = 0  # The frames since an informative search,
        self._steady_frames = SETTLING_FRAMES  # and since a sudden change.
        self._is_doubted = False  # Whether it has yet to be verified after one.

    @property
    def needs_search(self) -> bool:
        if self.sure:
            return (
                self._steady_frames == 0
                or self._mean_log_odds < 0
                or (self._is_doubted and self.unverified % DOUBTED_INTERVAL == 0)
                or self._unjudged_frames >= MAX_UNJUDGED_FRAMES
            )
        return (
            len(self._history) < MIN_SEARCHES or confidence_of(self._history[-1]) >= MIN_VERIFIED_CONFIDENCE
        )

    def next_frame(self, *, changed: bool, touched: bool) -> None:
        """Count a frame, in which much of it may have `changed` suddenly, or a few cells been `touched`."""
        self._steady_frames += 1
        if (
            (changed or touched)
            and self.sure
            and not self._is_doubted
            and self._mean_log_odds >= MIN_FIRM_MEAN
        ):
            self._is_doubted, self.unverified = True, 0
        if changed:  # What earlier searches said may no longer hold.
            self._steady_frames, self._mean_log_odds = 0, min(self._mean_log_odds, 0)
        self._unjudged_frames, self.unverified = self._unjudged_frames + 1, self.unverified + 1
        if self._is_doubted and self.unverified > MAX_DOUBTED_FRAMES:
            self.disprove()

    def hide(self) -> None:
        """Be unsure until a search says otherwise."""
        if self.sure:
            self.sure, self.unverified = False, 0
        self._history, self._is_doubted = [], False

    def disprove(self) -> None:
        """Be unsure until a search verifies it."""
        self.hide()
        self._times_verified = 0

    def count(self, verdict: Verdict | None, *, close: bool, unchanged: bool) -> None:
        """Count a search, which gave this verdict at its place, or none.

        A `close` search was made for it. It is `unchanged` if it looks as it did when it was last followed.
        """
        odds = (
            min(max(verdict.log_odds, MIN_SEARCH_LOG_ODDS), MAX_SEARCH_LOG_ODDS)
            if verdict
            else UNALIGNED_LOG_ODDS
        )
        proven, verified = (
            self._times_verified >= MIN_PROVING_SEARCHES,
            verdict is not None and verdict.verified,
        )
        recently_changed = not (self.sure and proven) or self._steady_frames < SETTLING_FRAMES
        informative = verdict is not None and (
            odds > 0 or (recently_changed and verdict.geometry > MIN_CLEAR_GEOMETRY)
        )
        if informative or close:
            self._unjudged_frames = 0
        if verdict and verified:
            self.confidence, self.unverified, self._is_doubted = verdict.confidence, 0, False
            self._times_verified += 1

        if self.sure:
            self._mean_log_odds = (
                (self._mean_log_odds + odds) / 2 if informative else max(self._mean_log_odds / 2, 0)
            )
            if self._mean_log_odds <= MIN_SURE_MEAN:
                self.disprove()
        elif informative or close or not self._history:
            self._history = [*self._history, odds][-MAX_SEARCHES:]
            if self._was_sure:  # What comes out from a cover needs one search, or only to be the same.
                self.sure = verified or (proven and unchanged and not (informative and odds < 0))
            else:
                enough = (
                    len(self._history) >= MIN_SEARCHES
                    and confidence_of(fmean(self._history)) >= MIN_VERIFIED_CONFIDENCE
                )
                self.sure = self._was_sure = verified and enough
            self._mean_log_odds = max(fmean(self._history), 0)
