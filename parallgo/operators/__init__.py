"""Python functions and built-in operators, turned into the typed form that backends emit."""
