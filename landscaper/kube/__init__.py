"""The API client. Objects travel as plain JSON: kubernetes-asyncio's models cost fifty times as much."""
