"""The design to compare with: a lean handler that only mirrors subscriptions."""
