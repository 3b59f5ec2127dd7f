"""Cutting an instruction into the pieces that edits work on."""
