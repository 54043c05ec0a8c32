"""What the mappers of Paddle's ops call."""
