"""From frame labels to a recalibrated model, or to a dataset for `meltwatch train`."""
