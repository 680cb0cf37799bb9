"""Everything in Redis. Start at `keys.py`; each change of state is one file in `lua/`."""
