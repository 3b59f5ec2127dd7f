"""Other people's prompt optimizers, each run through its own library under our cap.

`mipro.py` and `evolving.py` hold the methods, and fit their settings to the budget. The libraries are extras,
so only the two files that are named for them import them, and only when a search begins.
"""
