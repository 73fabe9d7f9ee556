"""Lets `python -m visualizer` stand for the command."""

from visualizer.cli import main

main()
