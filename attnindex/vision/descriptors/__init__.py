"""From the pixels of a region to the numbers by which it is compared."""
