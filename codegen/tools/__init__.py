"""What the commands do with a resolved library, besides rendering it."""
