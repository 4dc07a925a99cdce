"""The credits' shop with a `Seller`, whose calls interleave and crash as a seed says."""

from concurrent.futures import Future
from unittest.mock import patch

import stripe
from greenlet import getcurrent, greenlet

from billhook import AlreadyOwned, CannotChange, Seller
from billhook.selling import api
from rigs.selling import Line, billing_for_seller
from tests.simulation.credits.shop import Shop

REFUSALS = (AlreadyOwned, CannotChange, stripe.RateLimitError)
CRASH_CHANCE = 1 / 150
"""At each request."""


class SellingShop(Shop):
    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self._line = Line(self.stripe)

    def click(self, draw, *calls):
        """Make calls at once, each in a process of its own. Return their results or refusals.

        Any of them may run between two requests of another. One that crashes is made again.
        """
        results, scheduler, self.crashes = {}, getcurrent(), 0

        def pause(method, path, send):
            scheduler.switch()
            answer = send()
            scheduler.switch()
            return answer

        def start(number):
            def run():
                seller = Seller(billing_for_seller(self), self._line.client())
                try:
                    results[number] = calls[number](seller)
                except REFUSALS as refusal:
                    results[number] = refusal

            return greenlet(run)

        self._line.around = pause
        bursts = draw.choice([[1], [1, 2, 4], [1, 1, 20]])
        running = {number: start(number) for number in range(len(calls))}
        # No thread takes up a read, so the caller makes each, and a seed always plays the same.
        with patch.object(api._THREADS, "start", lambda call: Future()), patch("time.sleep"):
            while running:
                number = draw.choice(sorted(running))
                for _ in range(draw.choice(bursts)):
                    running[number].switch()
                    if number in results:
                        del running[number]
                        break
                    if draw.random() < CRASH_CHANCE:
                        self.crashes += 1
                        running[number].throw()
                        running[number] = start(number)
        return [results[number] for number in range(len(calls))]
