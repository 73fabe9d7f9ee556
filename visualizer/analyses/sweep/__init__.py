"""A sweep takes the same measures at each checkpoint of one or more trials."""
