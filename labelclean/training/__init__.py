"""The one co-training loop and its parts."""
