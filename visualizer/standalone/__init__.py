"""What also runs under the user's own interpreter, for `--python`.

So this package keeps to Python 3.6 and to what any Ray brings along, has relative imports only, and
quotes the annotations that an older Python could not evaluate.
"""
