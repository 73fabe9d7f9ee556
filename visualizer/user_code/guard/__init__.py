"""Keep the user's code from changing files, starting programs or leaving the process altered.

Patches send what it does to a scratch folder, so that it can go on. An audit hook stops whatever
gets past them. This guards against accidents, and is no sandbox.
"""
