"""The shell hook, which activates an allowed project's environment on entering it."""
