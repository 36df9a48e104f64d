"""How the default preset makes its binary codes. Released indexes depend on every number here."""

from attnindex.vision.descriptors.parts import CHROMATIC, TYPICAL, part_weights
from attnindex.vision.descriptors.simhash import GreyWeighting, SimHash

# The colour histogram of a grey photo keeps a little weight, so that its grey bins tell black from white.
GREYS = GreyWeighting(
    hues=CHROMATIC, weights=part_weights(colour=0.1, grid=1, rings=1, texture=1, tint=0, aspect=1)
)
# Shape and texture vary less between images than colour does, so they need more weight to count.
SIMHASH = SimHash(
    typical=TYPICAL,
    weights=part_weights(colour=1, grid=1.9, rings=1.2, texture=1.45, tint=1, aspect=0.22),
    scene_weights=part_weights(colour=1, grid=1.3, rings=1.2, texture=1.9, tint=1.3, aspect=0),
    greys=GREYS,
)
