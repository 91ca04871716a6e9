"""Loading models, masking, and the fast paths."""
