"""The pages of the web view. Each gathers the values for its template from `describe`."""
