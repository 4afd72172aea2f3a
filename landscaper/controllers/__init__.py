"""The core's controllers. They read, ask the engine, and write; the decisions are the engine's."""
