"""Following stored objects through a camera's frames."""
