"""The pages that people use: templates, styles and plain ES modules."""
