"""The questions that commands ask. The daemon answers them, or else the command does itself."""
