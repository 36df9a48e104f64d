"""The default preset, which finds objects by attention and describes their colour, shape and texture."""
