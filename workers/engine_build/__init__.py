"""Builds the engines that the wheel carries. Nothing here is installed or used at run time."""
