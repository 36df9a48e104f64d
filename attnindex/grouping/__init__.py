"""Grouping a collection by its objects, after Marques, Mayron, Borba and Gamba."""
