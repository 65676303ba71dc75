"""Robin in other frameworks. Each module imports its own, and none is imported by `import robin`."""
