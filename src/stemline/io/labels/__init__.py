"""Sets of labelled photos, as labelling tools export them."""
