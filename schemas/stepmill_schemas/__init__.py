"""The data that producers and workers exchange."""
