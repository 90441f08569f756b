"""Offline training. This is the only package that imports torch.

Imports run one way: `penetration`, `pretraining`, `physics`, then the modules in this directory.
`depth` is independent of them and does not use torch.
"""
