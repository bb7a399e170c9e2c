"""Makes the templates a package for the type checker. `__init__.py.jinja` is the root."""
