"""What any program needs of its process: files, signals, patching and global random state."""
