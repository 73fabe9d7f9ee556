"""An episode's data, its statistics, its spool file and the recording format."""
