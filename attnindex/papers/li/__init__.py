"""Li et al., "Visual Attention Model and Relevant Feedback based Image Retrieval": the preset "bof".

This and `attnindex.feedback` depart from the paper in these ways:

- The features are SIFT, since no OpenCV wheel has SURF.
- Eq. 3 gives no coefficients. Half of the surround is subtracted, so that a flat colour still responds.
- The brackets of eq. 4 are read as clipping at zero, as in Itti's model.
- All regions are matched, weighted by area, and not only the largest, since an object is often cut in parts.
- No swarm looks for the optimal feature vector of eq. 7 and 8, since that is the relevant images' mean.
- The swarm's fitness is leave-one-out ranking error, since the training error of eq. 9 overfits a few marks.
- The swarm sets no epsilon, which belongs to regression.
"""
