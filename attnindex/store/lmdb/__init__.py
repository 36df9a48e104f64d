"""The LMDB file: its pages, B-trees, locks and erasing. This package does not know what the tables hold."""
