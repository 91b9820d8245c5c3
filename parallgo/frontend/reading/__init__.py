"""What is read from a code object, whatever its arguments are."""
