"""Local features: keypoints that are invariant to scale, rotation and lighting, with their descriptors."""
