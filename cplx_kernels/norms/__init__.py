"""The normalisations. All of them are one operation, `normalize`, over different sets of values."""
