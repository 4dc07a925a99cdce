"""The usual design, as tutorials build it."""
