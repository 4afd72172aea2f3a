"""The pages of the web view. Each gathers the values for its template from the engine's descriptions."""
