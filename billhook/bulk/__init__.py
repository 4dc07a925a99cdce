"""Short cuts that save reads of Stripe. They call the plain sync, which does not know of them."""
