"""Integrations with other frameworks. Each imports its own framework, and `import robin` loads none of them."""
