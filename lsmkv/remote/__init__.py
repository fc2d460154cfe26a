"""Private. A store's folder behind a URL. fsspec is not imported until a URL is opened."""
