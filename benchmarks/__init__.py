"""billhook beside the usual design, on emulators. docs/performance.md gives the methods."""
