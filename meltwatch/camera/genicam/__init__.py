"""GenICam cameras, accessed through harvesters and the vendor's GenTL producer."""
