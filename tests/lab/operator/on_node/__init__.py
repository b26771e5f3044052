"""The operands' programs, which run on a node's own Python beside the package `guest`."""
