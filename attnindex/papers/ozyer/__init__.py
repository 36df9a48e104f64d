"""Özyer, "Attention Based Image Retrieval": the preset "abir", and the variants that every preset offers.

They depart from the thesis in these ways:

- A query decodes no stored image. It attends to the stored feature maps, and its fixations choose among the
  16 regions that were described when the image was added.
- Red-green contrast has the sign of eq. 3.3, since eq. 3.2 as printed is a sum.
- The Gabor filters have a period of 2.8 pixels, and not the usual 7, since the working size is small.
- In Algorithms 1 and 2, the maximum less the mean local maximum is clipped at zero; see `top_down`.
- A region grows down to half of the response at its fixation, since low thresholds flood the picture.
- The thesis gives no rule for repeating a fixation. Here inhibition fades, for about its 4 to 7 regions.
- Histograms are compared by their square roots, or the largest bin would decide alone.
- Eq. 3.43 and 3.45 take log(1 + cx) for log(x) + 1, since significances must be positive.
- In Algorithms 4 and 5, the features are brought to one range, and a region's label and saliency are those
  of Itti-Koch. The weights then do not depend on the query.
- `locate` correlates each area with the example, where the thesis weighs its 42 maps and ranks by histogram.
"""
