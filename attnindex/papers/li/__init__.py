"""Li et al., "Visual Attention Model and Relevant Feedback based Image Retrieval": the preset "bof"."""
