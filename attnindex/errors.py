"""The errors that attnindex raises for bad images and bad index files."""


class Error(Exception):
    """The base of every error about an image, an index file or a model."""


class ImageError(Error):
    """An image cannot be read, or is past a limit."""


class StoreError(Error):
    """An index file cannot be opened, read or written."""


class DamagedIndexError(StoreError):
    """An index file is cut short, or its content fails a checksum."""


class PresetError(Error, ValueError):
    """The index was made with another preset or model, or the model cannot be loaded."""
