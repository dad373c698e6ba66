"""Circuits: programs lowered to scalars, without the terms that a zero kills. Importing these loads LLVM."""
