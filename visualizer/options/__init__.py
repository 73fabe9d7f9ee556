"""Every option, declared once. Flags, keywords and the settings that resuming compares follow."""
