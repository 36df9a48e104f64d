"""Speed, size and memory, each beside a peer in the same run: `python -m bench.speed --data DIR`."""

import os

# Every figure is for one thread. The numerical libraries read these when they are first imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
