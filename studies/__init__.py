"""Analyses, figures, study files and the command line."""
