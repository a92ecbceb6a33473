"""Ready-made models. Each is a short file, written with the public API alone, to copy as a template."""
