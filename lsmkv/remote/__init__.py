"""Private. A store's folder behind a URL. Nothing imports this until a URL is opened."""
