"""What generated ops run on."""
