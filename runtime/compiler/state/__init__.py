"""The Python state that a capture depends on, so that a change to it captures again."""
