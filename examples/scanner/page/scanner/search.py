"""The Python side of the worker: it takes RGBA pixels, and answers in JSON."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from attnindex import Answer, Hit, Index, PresetError, StoreError
from attnindex.display.text import jsonable
from attnindex.geometry.homography import corners_of

MAX_SAFE_INTEGER = 2**53 - 1  # JavaScript rounds a larger one.
Where = dict[str, Any] | None


class ScannerBackend:
    """Answers the calls of scanner.js from one index. Each method takes the options that its call has."""

    def __init__(self, path: str) -> None:
        self._path = path

    def answer(self, request: str, pixels: Any = None) -> str:
        """Run one call. `pixels` is a JavaScript array of the request's `size`, reduced from `fullSize`."""
        message = json.loads(request)
        pictures, zoom = [], np.ones(2)
        if pixels is not None:
            width, height = message["size"]
            pictures.append(np.empty((height, width, 4), np.uint8))
            pixels.assign_to(pictures[0].ravel())
            zoom = np.divide(message["fullSize"], message["size"])
        try:
            result = getattr(self, message["call"])(*pictures, **message["options"])
        except (StoreError, PresetError) as error:
            return json.dumps({"code": "index", "detail": str(error)})
        except (TypeError, ValueError) as error:
            return json.dumps({"code": "option", "detail": str(error)})
        convert = _answer_as_dict if isinstance(result, Answer) else _hits_as_dicts
        return json.dumps({"result": None if result is None else convert(result, zoom)})

    def open(self) -> None:
        self._index = Index.open(self._path, readonly=True)
        self.reset()
        # This imports the search and reads the index's tables, so the first frame waits for neither.
        self._index.identify(np.zeros((32, 32, 3), np.uint8))

    def reset(self) -> None:
        self._tracker, self._tracker_options = self._index.tracker(), {}

    def track(self, frame: np.ndarray, **options: Any) -> Iterable[Hit]:
        if options != self._tracker_options:
            self._tracker, self._tracker_options = self._index.tracker(**options), options
        return self._tracker.update(frame)

    def identify(self, picture: np.ndarray, *, where: Where = None, group_by: str | None = None) -> Answer:
        return self._index.identify(picture, where=where, group_by=group_by)

    def detect(
        self, picture: np.ndarray, *, where: Where = None, group_by: str | None = None, verified: bool = False
    ) -> Iterable[Hit]:
        return self._index.detect(picture, where=where, group_by=group_by, verified=verified)

    def query(
        self,
        picture: np.ndarray,
        *,
        k: int = 10,
        where: Where = None,
        group_by: str | None = None,
        verified: bool = False,
    ) -> Iterable[Hit]:
        return self._index.query(picture, k, where=where, group_by=group_by, verified=verified)


def _answer_as_dict(answer: Answer, zoom: np.ndarray) -> dict[str, Any]:
    candidates = _hits_as_dicts(answer.candidates, zoom)
    return {
        "status": answer.status,
        "hit": candidates[0] if answer.hit else None,
        "confidence": answer.confidence,
        "candidates": candidates,
        "chances": list(answer.chances),
    }


def _hits_as_dicts(hits: Iterable[Hit], zoom: np.ndarray) -> list[dict[str, Any]]:
    """Return hits with their places enlarged by `zoom`, to the pixels of the caller's picture."""
    return [
        {
            "key": hit.key,
            "metadata": jsonable(_with_safe_numbers(hit.metadata)),
            "size": hit.size,
            "score": hit.score,
            "confidence": hit.confidence,
            "verified": hit.verified,
            "outline": (zoom * (hit.query_outline or corners_of(hit.query_box))).tolist(),
            "homography": None if (h := hit.homography) is None else (np.diag([*zoom, 1]) @ h).tolist(),
            "trackId": getattr(hit, "track_id", None),
        }
        for hit in hits
    ]


def _with_safe_numbers(value: Any) -> Any:
    """Return metadata with long integers as their digits, and None for NaN, which marks an empty cell."""
    if isinstance(value, Mapping):
        return {name: _with_safe_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_safe_numbers, value))
    if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        return str(value)
    return None if isinstance(value, float) and math.isnan(value) else value
