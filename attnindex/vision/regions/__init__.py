"""Region proposals from attention maps. Regions are the parts of a picture that are described and matched."""
