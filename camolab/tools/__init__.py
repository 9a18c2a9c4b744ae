"""The commands as Python functions, their folders and reports, and the command line."""
