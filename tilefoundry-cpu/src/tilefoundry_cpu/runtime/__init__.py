"""The C that generated code includes, the thread pool, and the loader."""
