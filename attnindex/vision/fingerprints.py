"""How an index records its model: `NAME@FINGERPRINT`, with the fingerprint in hexadecimal.

The name of a model on Hugging Face is `OWNER/MODEL@COMMIT`; format 1 left the commit out.
"""

import re
from pathlib import Path

FINGERPRINT_BITS = 128


def split_model(model: str) -> tuple[str, str | None]:
    """Split a recorded model into its name and fingerprint. Any other text is a name with no fingerprint."""
    found = re.fullmatch(rf"(.+)@([0-9a-f]{{{FINGERPRINT_BITS // 4}}})", model, re.DOTALL)
    return (found[1], found[2]) if found else (model, None)


def is_name_of(model: object, recorded: str | None) -> bool:
    """Return whether `model` equals the `recorded` model, or is its Hugging Face name without the commit."""
    if not isinstance(model, str) or Path(model).is_absolute() or Path(model).is_dir():
        return False
    return model in (recorded, (recorded or "").partition("@")[0])
