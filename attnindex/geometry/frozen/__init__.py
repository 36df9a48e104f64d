"""The resampling that stored descriptors and signatures depend on.

Each function gives the same bits on every processor. A change to how one rounds would change the descriptions
of images, and so needs a new format version. Code whose result is not stored belongs one folder up.
"""
