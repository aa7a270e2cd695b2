"""All that runs in the user's processes. It imports only the standard library."""
