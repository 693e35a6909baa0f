"""The package's version, for the layers below its top."""

VERSION = "0.2.0"
