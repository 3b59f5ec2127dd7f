"""The `optikit` command."""
