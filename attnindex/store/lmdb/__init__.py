"""LMDB's file: its pages, trees, locks and erasing. Nothing here knows what the tables hold."""
