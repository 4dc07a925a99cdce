"""Many customers' lives, delivered badly to consumers that keep being killed."""
