"""The default preset: whole objects by attention and border cues, described by colour, shape and texture."""
