"""Keypoints: places in a picture that are found again at any scale, turn and light."""
