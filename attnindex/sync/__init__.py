"""Keeping an index in step with folders of images."""
