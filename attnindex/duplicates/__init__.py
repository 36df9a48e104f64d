"""Near-duplicate detection: finding the versions of one photograph, and the one to keep.

`candidates` proposes pairs, `copies` judges one pair, and `groups` joins the pairs into groups.
`spares` has the rule for copies, whose pixels `reproduction` measures.
`aside` moves spares out of a collection, and back.
"""
