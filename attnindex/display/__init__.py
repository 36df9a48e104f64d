"""Pictures and pages of results. Nothing is imported here, so that `text` loads without Pillow."""
