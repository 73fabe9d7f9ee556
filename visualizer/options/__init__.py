"""Every option is declared once, and everything else about it follows from that declaration.

That covers its flag and help, its keyword, type and docstring in Python, its validation, and the
setting that `--resume` compares. This package has the options that commands share, and each
analysis adds its own. Nothing here is slow to import, so that `--help` is quick.
"""
