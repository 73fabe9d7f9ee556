"""All that also runs under the user's own interpreter, for `--python`.

That may be Python 3.6, with NumPy and Ray but with none of our other dependencies. So this folder
keeps to that Python, and imports nothing else of this package. Its imports are relative, since
`start.py` loads it under a name of its own.
"""
