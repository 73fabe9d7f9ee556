"""Every estimator, interval and test, as pure functions of arrays."""
