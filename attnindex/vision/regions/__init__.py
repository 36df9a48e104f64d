"""From attention to regions: the parts of a picture that are described and matched."""
