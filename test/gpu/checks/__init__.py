"""The checks that check.py runs on a GPU. They need only the standard library."""
