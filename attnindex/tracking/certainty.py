"""Whether a followed thing is the stored object: how the verdicts of several frames add up."""

from statistics import fmean

from attnindex.matching.verdict import SURE, Verdict, confidence_of

# It becomes sure when the mean log-odds of its last looks, at least two, say so. Frames in a row are much
# alike, so their sum would claim too much. One that fails is still followed, or else a look-alike would be
# tried afresh until it had two lucky frames.
LEAST_LOOKS, MOST_LOOKS = 2, 3
WORST, BEST, UNALIGNED = -6.0, 4.0, -3.0  # One look's log-odds count between the first two.
NO_CHANCE = 2.0  # With this much `geometry`, low log-odds say that it differs, and not that the view is poor.
DOUBTED = -1.25  # It stops being sure when the running mean of its looks falls to this.
# A thing that turns, or reflects, comes to differ from its stored picture. So once it has been verified in
# `PROVEN` looks, differences count only for `WARY` frames after a sudden change.
PROVEN, WARY = 4, 8
STALE = 30  # Frames with no telling look, after which it gets one of its own.


class Certainty:
    """What the looks at one followed thing have shown.

    Attributes
    ----------
    sure, confidence
        Whether it is reported; and the confidence of the last look that verified it.
    unverified
        The frames since that look, or since it stopped being sure.
    """

    def __init__(self) -> None:
        self.sure, self.confidence, self.unverified = False, 0.0, 0
        self._was_sure = False
        self._looks: list[float] = []  # The log-odds of the last, while it is not sure.
        self._belief = 0.0  # Their running mean, while it is.
        self._proofs = 0  # The looks that have verified it.
        self._unjudged, self._steady = 0, WARY  # Frames since a telling look, and since a sudden change.

    @property
    def needs_look(self) -> bool:
        if self.sure:
            return self._steady == 0 or self._belief < 0 or self._unjudged >= STALE
        return len(self._looks) < LEAST_LOOKS or confidence_of(self._looks[-1]) >= SURE

    def next_frame(self, *, changed: bool) -> None:
        """Count a frame, in which it may have `changed` suddenly, as when it is covered or replaced."""
        self._steady += 1
        if changed:  # What earlier looks said may no longer hold.
            self._steady, self._belief = 0, min(self._belief, 0)
        self._unjudged, self.unverified = self._unjudged + 1, self.unverified + 1

    def hide(self) -> None:
        """Be unsure until a look says otherwise."""
        if self.sure:
            self.sure, self.unverified = False, 0
        self._looks = []

    def disprove(self) -> None:
        """Be unsure until a look verifies it."""
        self.hide()
        self._proofs = 0

    def count(self, verdict: Verdict | None, *, close: bool, unchanged: bool) -> None:
        """Count a look, which gave this verdict at its place, or none.

        A `close` look was made for it. It is `unchanged` if it looks as it did when it was last followed.
        """
        odds = min(max(verdict.log_odds, WORST), BEST) if verdict else UNALIGNED
        proven, verified = self._proofs >= PROVEN, verdict is not None and verdict.verified
        wary = not (self.sure and proven) or self._steady < WARY
        telling = verdict is not None and (odds > 0 or (wary and verdict.geometry > NO_CHANCE))
        if telling or close:
            self._unjudged = 0
        if verdict and verified:
            self.confidence, self.unverified, self._proofs = verdict.confidence, 0, self._proofs + 1

        if self.sure:
            self._belief = (self._belief + odds) / 2 if telling else max(self._belief, 0)
            if self._belief <= DOUBTED:
                self.disprove()
        elif telling or close or not self._looks:
            self._looks = [*self._looks, odds][-MOST_LOOKS:]
            if self._was_sure:  # What comes out from a cover needs one look, or only to be the same.
                self.sure = verified or (proven and unchanged and not (telling and odds < 0))
            else:
                enough = len(self._looks) >= LEAST_LOOKS and confidence_of(fmean(self._looks)) >= SURE
                self.sure = self._was_sure = verified and enough
            self._belief = max(fmean(self._looks), 0)
