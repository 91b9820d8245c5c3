"""The intermediate representation: operations, graphs of them, and the description of a kernel."""
