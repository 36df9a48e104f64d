"""Özyer, "Attention Based Image Retrieval": the preset "abir", and the variants that every preset offers."""
