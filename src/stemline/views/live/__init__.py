"""The live page: what a run shows in a browser, and what is asked of it there."""
