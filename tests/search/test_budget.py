"""The search's budget, on 3,000 generated images: it finds what an exact search does, with bounded work."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import ImageFilter

from attnindex import Index
from attnindex.images import read
from attnindex.presets.table import load_describer, load_matcher
from attnindex.search.budget import DEFAULT_OPTIONS, SearchOptions
from attnindex.search.filters import Filter
from attnindex.search.options import Selection
from attnindex.search.retrieval import Search
from attnindex.search.scoring import Scorer
from attnindex.search.verification import Verifier
from tests.support.prints import TILTED, cover, photo, table
from tests.support.storage import reading

COUNT = 3000
VIEWS = 60  # One more print is stored in this many views.
SIZE = (150, 200)
# Each pair of limits is for the index's own size, and for the budget of a million images.
MIN_RECALL = {
    "easy": (1, 1),
    "faint": (0.3, 0.22),
    "views": (1, 1),
    "look": (0.9, 0.96),
    "box": (0.9, 0.96),
    "many": (0.96, 0.96),
}
MAX_WORK = {
    "easy": {"probes": (6, 2), "hypotheses": (250, 1000), "aligned": (45, 100), "scored": (100, 200)},
    "faint": {"probes": (15, 4), "votes": (400, 400), "hypotheses": (600, 2800), "aligned": (50, 200)},
    "box": {"rescanned": (2500, 15_000), "scored": (500, 1000), "aligned": (50, 160)},
    "many": {"votes": (1200, 1200), "scored": (1500, 3000), "aligned": (600, 600)},
}
DESCRIBER = load_describer("default")
MATCHER = load_matcher("default")


def view(number, zoom=1.0, blur=0.0):
    """A grey photo of a stored print. Its colours say nothing, so only keypoints find it."""
    corners = (np.array(TILTED) - (355, 250)) * zoom + (355, 250)
    return (
        photo(table(number), (cover(number, SIZE), corners))
        .convert("L")
        .filter(ImageFilter.GaussianBlur(blur))
    )


def described(pictures, **options):
    return [DESCRIBER.query(read(picture), **options) for picture in pictures]


@dataclass(frozen=True)
class AtSize:
    """Gives the budget that some options would give in an index of another size."""

    options: SearchOptions
    size: int

    def budget(self, size, num_allowed, *others, **named):
        return self.options.budget(self.size, self.size, *others, **named)


class Trial:
    """Runs searches, and counts their work."""

    def __init__(self, snapshot):
        self.snapshot, self.work, self.aligned_keys = snapshot, Counter(), []

    def keys(self, query, options, wanted, exact=False):
        work, allowed = self.work, Filter(self.snapshot, None)

        class CountingScorer(Scorer):
            def candidates(self, allowed, budget):
                work["rescanned"] += budget.num_rescanned
                return super().candidates(allowed, budget)

            def score(self, ids):
                work["scored"] += len(ids)
                return super().score(ids)

        class CountingVerifier(Verifier):
            def top_candidates(self, vote_pass, allowed):
                work.update(
                    probes=vote_pass.num_probes,
                    votes=vote_pass.num_votes,
                    hypotheses=vote_pass.num_hypotheses,
                )
                return super().top_candidates(vote_pass, allowed)

            def log_odds_upper_bounds(self, ids):
                aligned.update(ids.tolist())
                return super().log_odds_upper_bounds(ids)

        aligned = set()
        search = Search(CountingScorer(self.snapshot, MATCHER, query), allowed, exact=exact, options=options)
        search.verifier = CountingVerifier(allowed, query.description.keypoints, query.margins)
        hits = search.find(wanted)
        work["aligned"] += len(aligned)
        self.aligned_keys.append(self.snapshot.keys_of(np.array(sorted(aligned), np.int64)))
        return [hit.key for hit in hits]


def without_keypoints(queries):
    return [replace(query, description=replace(query.description, keypoints=None)) for query in queries]


def without_colours(queries, other):
    """Queries whose regions are those of another picture, so that only keypoints find them."""
    return [
        replace(query, description=replace(other.description, keypoints=query.description.keypoints))
        for query in queries
    ]


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    """A function from options to the recall and the mean work of each kind of query, at two sizes."""
    with Index.open(tmp_path_factory.mktemp("budget") / "i.attn", previews=False) as index:
        index.add_many((f"{n}", cover(n, SIZE)) for n in range(COUNT))
        index.add_many((f"turned {n}", cover(COUNT, SIZE).rotate(n)) for n in range(VIEWS))
        strangers = [photo(table(n), (cover(2 * COUNT + n, SIZE), TILTED)) for n in range(8)]
        (ground,) = described([table(0)])
        looks = without_keypoints(described(strangers))
        kinds = {
            "easy": (described(view(n) for n in range(8)), Selection(1, verified=True)),
            "faint": (
                without_colours(described(view(n, 0.33, 1.6) for n in range(40)), ground),
                Selection(1),
            ),
            "views": (without_colours(described([view(COUNT)]), ground), Selection(VIEWS, verified=True)),
            "look": (looks, Selection(10)),
            "box": (without_keypoints(described(strangers, box=(250, 150, 450, 350))), Selection(10)),
            "many": (looks[:3], Selection(150)),
        }
        with reading(index) as snapshot:
            exact = {
                kind: [Trial(snapshot).keys(query, DEFAULT_OPTIONS, wanted, exact=True) for query in queries]
                for kind, (queries, wanted) in kinds.items()
                if kind != "faint"
            }
            exact["faint"] = [[f"{n}"] for n in range(40)]

            def measure(options):
                for size in COUNT, 1_000_000:
                    for kind, (queries, wanted) in kinds.items():
                        trial = Trial(snapshot)
                        given = [trial.keys(query, AtSize(options, size), wanted) for query in queries]
                        if kind == "faint":  # Too faint to be verified, but the right image is to be tried.
                            given = trial.aligned_keys
                        shared = sum(
                            len({*ours} & {*best}) for ours, best in zip(given, exact[kind], strict=True)
                        )
                        work = {name: total / len(queries) for name, total in trial.work.items()}
                        yield size, kind, shared / sum(map(len, exact[kind])), work

            yield measure


def faults(figures, options):
    for size, kind, recall, work in figures(options):
        if recall < MIN_RECALL[kind][size > COUNT]:
            yield f"{kind} at {size:,} finds {recall:.2f}"
        for name, limits in MAX_WORK.get(kind, {}).items():
            if work.get(name, 0) > limits[size > COUNT]:
                yield f"{kind} at {size:,} takes {work[name]:.0f} {name}"


@pytest.mark.slow
def test_the_options_find_enough_with_bounded_work(figures):
    assert list(faults(figures, DEFAULT_OPTIONS)) == []


@pytest.mark.parametrize(
    "setting",
    [
        {"probes": 1},
        {"max_work": 50_000},
        {"max_quick_work": 1000},
        {"min_hypotheses": 8},
        {"max_hypotheses": 3000},
        {"min_aligned": 1},
        {"min_aligned": 300},
        {"shortlist_per_hit": 1},
        {"boxed_shortlist_factor": 1},
        {"wide_shortlist_factor": 1},
        {"max_rescanned": 240},
        {"images_per_aligned": 30},
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_bad_setting_is_noticed(figures, setting):
    assert next(faults(figures, replace(DEFAULT_OPTIONS, **setting)), None)


@pytest.mark.parametrize("size", [1000, 100_000, 1_000_000])
@pytest.mark.parametrize("k", [1, 10])
def test_each_stage_passes_on_fewer_images_than_it_takes(size, k):
    budget = DEFAULT_OPTIONS.budget(size, size, k, MATCHER.shortlist, until_verified=True)
    quick, thorough = budget.vote_passes
    assert 0.5 < quick.num_probes < thorough.num_probes / 3
    assert quick.num_aligned < quick.num_hypotheses < thorough.num_hypotheses / 3
    assert 2 * quick.num_aligned <= quick.num_votes < thorough.num_votes / 2
    assert 2 * k < budget.num_aligned_by_regions < budget.shortlist <= budget.num_rescanned / 10
    assert budget.num_aligned_by_regions >= min(size, 100_000) // 2000
    assert budget.num_rescanned >= min(size, 100_000) // 30


def test_in_a_large_index_only_a_search_for_one_answer_starts_with_the_quick_pass():
    def passes(size, **options):
        return DEFAULT_OPTIONS.budget(size, size, 10, MATCHER.shortlist, **options).vote_passes

    assert len(passes(4000)) == len(passes(100_000, until_verified=True)) == 2
    (thorough,) = passes(100_000)
    assert thorough.num_aligned > passes(100_000, until_verified=True)[-1].num_aligned
