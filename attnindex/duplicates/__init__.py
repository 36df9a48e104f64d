"""Finding the versions of one photograph: `groups` searches the index, and `copies` judges one pair."""
