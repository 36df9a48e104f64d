"""Quality beside peers. `python -m bench.accuracy` measures ranking, and the modules here the other jobs."""
