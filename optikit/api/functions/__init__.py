"""The public ways to search a plain function: `minimize`, `maximize` and `AskTell`."""
