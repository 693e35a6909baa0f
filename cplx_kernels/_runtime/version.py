"""The package's version, for the layers below its top."""

VERSION = "0.3.0"
