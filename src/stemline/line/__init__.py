"""The production line: parts that are taught, located and counted."""
