"""Users' templates and targets, and the documented model that they see."""
