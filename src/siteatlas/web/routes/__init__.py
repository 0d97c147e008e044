"""The API's endpoints, with one module for each group."""
