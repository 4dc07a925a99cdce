"""The part of Stripe's API that is simulated."""
