"""The options and files of the older tools, around the API. docs/migrating.md maps them."""
