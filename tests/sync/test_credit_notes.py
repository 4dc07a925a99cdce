"""Each credit note of a paid invoice takes its share, however long Stripe's reads lag."""

import pytest

CATALOG = {"allowances": {"runs": {"resets": "month", "packs": {"pack": 100}}}}
PACK = [("pack", 1, 1000)]
USER = {"user_id": "u_1"}


@pytest.fixture(params=["checkout", "invoice"])
def bought(request, simulate):
    """A world in which the user has bought a pack, and the pack's paid invoice."""
    world = simulate(catalog=CATALOG)
    account = world.account
    if request.param == "checkout":
        order = account.checkout(metadata=USER, items=PACK, invoice_creation=True)
        invoice = account.sessions[order]["invoice"]
    else:
        invoice = account.create_invoice(account.create_customer(USER), items=PACK)
        account.retry_invoice(invoice, paid=True)
    world.play()
    return world, invoice


def left(world):
    return world.app.balance("u_1", "runs").remaining


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("way", ["credit", "out_of_band"])
def test_a_second_credit_note_is_waited_for_as_long_as_a_first(bought, way, thin):
    world, invoice = bought
    world.account.create_credit_note(invoice, 300, **{way: 300})
    world.play(thin=thin)
    assert left(world) == 70

    # Each try reads the invoice and its list of notes.
    world.account.lag(invoice, reads=10)
    world.account.create_credit_note(invoice, 700, **{way: 700})
    world.play(thin=thin)

    assert left(world) == 0


def test_a_read_that_shows_only_an_earlier_credit_note_is_not_believed(bought):
    world, invoice = bought
    world.account.create_credit_note(invoice, 300, credit=300)
    world.stripe.take_events()
    world.account.lag(invoice, reads=4)
    world.account.create_credit_note(invoice, 700, credit=700)
    world.play()
    assert left(world) == 0


def test_a_lagging_list_does_not_hide_that_a_credit_note_adds_to_a_refund(bought):
    world, invoice = bought
    world.account.refund(invoice, 500)
    world.play()
    world.account.lag("credit_notes", reads=5)
    world.account.create_credit_note(invoice, 500, credit=500)
    world.play()
    assert left(world) == 0


def test_credit_notes_that_one_read_shows_are_not_waited_for(bought):
    world, invoice = bought
    for _ in range(2):
        world.account.create_credit_note(invoice, 300, credit=300)
    world.stripe.reads.clear()
    for event in world.stripe.take_events():
        world.play([event])
    reads = [each for each in world.stripe.reads if each.startswith(f"/v1/invoices/{invoice}")]
    assert (left(world), len(reads)) == (40, 2)


def test_a_key_that_may_not_list_credit_notes_waits_for_the_credit_to_rise(bought):
    world, invoice = bought
    world.stripe.faults.forbidden.add("/v1/credit_notes")
    world.account.create_credit_note(invoice, 300, credit=300)
    world.play()
    world.account.lag(f"invoices/{invoice}", reads=5)
    world.account.create_credit_note(invoice, 700, credit=700)
    world.play()
    assert left(world) == 0
