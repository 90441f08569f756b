"""Self-supervised pre-training: stage 1 of SimPhysNet (Li, Cui et al., arXiv 2606.26059)."""
