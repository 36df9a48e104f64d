"""Building attnindex: `backend` for pip, and `python -m tools.wheels` or `make wheels` for every platform.

The steps from source to wheel are `export` (numba's LLVM IR), `machine_code`, `link`, `verify` and `pack`.
Except in a browser, the library also holds LMDB, from `lmdb_source`.
"""
