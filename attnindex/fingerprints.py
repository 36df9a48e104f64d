"""How an index records its model: `NAME@FINGERPRINT`, with the fingerprint in hexadecimal."""

import re

FINGERPRINT_BITS = 128


def split_model(model: str) -> tuple[str, str | None]:
    """Split a recorded model, `NAME@FINGERPRINT`. Any other text is a name with no fingerprint."""
    found = re.fullmatch(rf"(.+)@([0-9a-f]{{{FINGERPRINT_BITS // 4}}})", model, re.DOTALL)
    return (found[1], found[2]) if found else (model, None)
