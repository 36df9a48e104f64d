"""The Python side of the worker: it takes RGBA pixels, and answers in JSON."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from attnindex import Hit, Index, PresetError, StoreError
from attnindex.display.text import jsonable
from attnindex.geometry.homography import corners_of


class ScannerBackend:
    """Answers the calls of scanner.js from one index."""

    def __init__(self, path: str) -> None:
        self._path = path

    def answer(self, request: str, pixels: Any = None) -> str:
        """Run one call. `pixels` is a JavaScript array of the `size` that the request gives."""
        message = json.loads(request)
        pictures = []
        if pixels is not None:
            width, height = message["size"]
            pictures.append(np.empty((height, width, 4), np.uint8))
            pixels.assign_to(pictures[0].ravel())
        try:
            hits = getattr(self, message["call"])(*pictures, **message["options"])
        except (StoreError, PresetError) as error:
            return json.dumps({"code": "index", "detail": str(error)})
        except (TypeError, ValueError) as error:
            return json.dumps({"code": "option", "detail": str(error)})
        return json.dumps({"hits": jsonable(list(map(_hit_as_dict, hits or ())))})

    def open(self) -> None:
        self._index = Index.open(self._path, readonly=True)
        self.reset()
        # This imports the search and reads the index's tables, so the first frame waits for neither.
        self._index.query(np.zeros((32, 32, 3), np.uint8))

    def reset(self) -> None:
        self._tracker, self._where = self._index.tracker(), None

    def track(self, frame: np.ndarray, *, where: dict[str, Any] | None = None) -> Iterable[Hit]:
        if where != self._where:
            self._tracker, self._where = self._index.tracker(where=where), where
        return self._tracker.update(frame)

    def detect(
        self, picture: np.ndarray, *, where: dict[str, Any] | None = None, verified: bool = False
    ) -> Iterable[Hit]:
        return self._index.detect(picture, where=where, verified=verified)

    def query(
        self, picture: np.ndarray, *, k: int = 10, where: dict[str, Any] | None = None, verified: bool = False
    ) -> Iterable[Hit]:
        return self._index.query(picture, k, where=where, verified=verified)


def _hit_as_dict(hit: Hit) -> dict[str, Any]:
    return {
        "key": hit.key,
        "metadata": hit.metadata,
        "score": hit.score,
        "confidence": hit.confidence,
        "verified": hit.verified,
        "outline": hit.query_outline or corners_of(hit.query_box),
        "trackId": getattr(hit, "track_id", None),
    }
