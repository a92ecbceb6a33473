"""`python -m saltus` runs whatever the installed `saltus` command does."""

from importlib.metadata import distribution

if __name__ == "__main__":
    raise SystemExit(distribution("saltus").entry_points["saltus"].load()())
