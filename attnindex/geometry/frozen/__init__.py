"""The resampling that stored descriptors and signatures depend on.

Each function gives the same bits on every processor. Changing how one rounds would change what an image is
described as, and so needs a new format version. Code whose result is not stored belongs one folder up.
"""
