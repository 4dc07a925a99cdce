"""The pipeline on loopback: the real handlers over moto, and a simulated Stripe."""
