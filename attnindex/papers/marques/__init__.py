"""Marques et al., "An Attention-Driven Model for Grouping Similar Images": the preset "roi".

This and `attnindex.grouping` depart from the paper in these ways:

- Eq. 2 is an opening, and its text says closing. It is meant to fill gaps, so it is a closing here.
- In Stentiford's map, all pixels share a trial's random offsets, so that neighbours share the work.
- Histograms are compared by their centred square roots, or the largest bin would decide alone.
- Scraps of background are not clustered, since they would fill groups of their own.
- The paper has no search, so queries use the default preset's matching.
"""
