"""Generated scenes with exact depth: what they hold, how they are laid out and drawn."""
