"""One file a benchmark: `some_name.py` is `recon eval --dataset some-name`.

Each has `score(request) -> Report` and, if a server scores its test set, `submit(request, out)`,
which returns the files that it wrote.
"""
