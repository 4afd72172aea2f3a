"""The API as pydantic models: the one source of the CRDs and the API reference."""
