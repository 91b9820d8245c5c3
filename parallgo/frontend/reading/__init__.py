"""Static analysis of a code object: its instructions, basic blocks and outer names."""
