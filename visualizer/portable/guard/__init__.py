"""Keep the user's code from changing files, while it runs as if it could.

Three layers work together. Substitutes for Python's file functions send each change to an overlay.
An audit hook stops the Python code that gets past them. On Linux, the kernel stops compiled code
and other programs. This guards against accidents, and is no sandbox.
"""
