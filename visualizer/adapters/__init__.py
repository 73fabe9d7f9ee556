"""Adapters turn an env of any kind into a `BatchEnv`, and find out what it can show."""
