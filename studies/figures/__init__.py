"""Figures of results. They are plain matplotlib Figures, made without pyplot, so no display is needed."""
