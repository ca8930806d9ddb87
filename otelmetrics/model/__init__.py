"""The only types that the stages share."""
