"""Models of visual attention, which turn pixels into saliency maps."""
