"""Tensors, op definitions, dispatch and the autodiff tape."""
