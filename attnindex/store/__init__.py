"""The index file: the only part of attnindex that knows LMDB. docs/format.md describes the layout."""

from attnindex.store.changes import Move, MoveStep, Put, RememberFolders, Remove, SetMeta, Update
from attnindex.store.columns import sort_key_of
from attnindex.store.consistency import check_store
from attnindex.store.fields import has_exact_hash
from attnindex.store.files import is_index_file
from attnindex.store.metadata import pack_metadata
from attnindex.store.records import Entry, Header, Origin, Recipe, Record, Stamp, check_key
from attnindex.store.snapshot import Snapshot
from attnindex.store.store import Store, empty_store, new_file
from attnindex.store.tables import FORMAT_VERSION
