"""An analysis lists conditions, has the scheduler play them, and reduces the measured values."""
