"""From pixels to a description: attention, regions, descriptors and keypoints. All of it works on arrays."""
