"""The decisions, as pure functions: given what is stored and what Stripe says, what to commit."""
