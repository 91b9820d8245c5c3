"""The pooling memory manager."""
