"""A scripted support app that gives the processor something to find."""
