"""The values that the thesis' options take. The command line lists them, so this loads no NumPy."""

import operator

from attnindex.search.options import CompareOptions

ATTENTIONS = ("itti-koch", "bottom-up", "top-down-normalization", "top-down-weighting")
SIGNIFICANCES = ("av", "ap", "rf-ipf", "av-ipf")  # These are eq. 3.41 to 3.46.


def check_variants(options: CompareOptions, preset: str, features: tuple[str, ...]) -> None:
    """Raise ValueError for an option that a preset with these `features` cannot serve."""
    for name, choices in ("attention", ATTENTIONS), ("significance", SIGNIFICANCES), ("features", features):
        if (value := getattr(options, name)) not in (None, *choices):
            takes = f"one of {', '.join(map(repr, choices))}" if choices else "no value"
            raise ValueError(f"{name}={value!r}: under the preset {preset!r} it takes {takes}")
    for name in ("query_regions", "stored_regions"):
        if getattr(options, name) is not None and operator.index(getattr(options, name)) < 1:
            raise ValueError(f"{name} must be at least 1")
    for name in ("attention", "significance", "query_regions", "stored_regions"):
        if options.focus == "scene" and getattr(options, name) is not None:
            raise ValueError(f'{name} weighs regions, and focus="scene" matches none')
