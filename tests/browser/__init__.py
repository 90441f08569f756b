"""Dashboard tests in Chromium. This is a package so that fixtures can have package scope."""
