"""From a result directory to a policy and its env. The only code that knows Ray versions."""
