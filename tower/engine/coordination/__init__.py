"""How runs work together: scents, services and questions."""
