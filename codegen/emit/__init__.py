"""From a resolved library to the text of each generated file."""
