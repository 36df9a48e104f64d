"""From a described query to ranked hits: scan, shortlist, top-down attention, region matching."""
