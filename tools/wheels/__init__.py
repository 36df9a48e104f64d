"""Building and checking the attnindex-edge wheels: `python -m tools.wheels`, or `make wheels`.

The steps from source to wheel are `export` (numba's LLVM IR), `machine_code`, `link`, `verify` and `pack`.
Except in a browser, the library also holds LMDB, from `lmdb_source`.
"""
