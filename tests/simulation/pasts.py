"""Who a customer was before billhook came. Each past gets the customer, and its two users."""


def newcomer(customer, first, second):
    pass


def subscriber_without_a_user(customer, first, second):
    customer.subscribe(None)
    customer.subscribe(None, status="canceled")


def subscriber_with_metadata(customer, first, second):
    customer.move_customer(first, 0)
    customer.subscribe(None)
    customer.subscribe(None, status="paused")


def subscriber_with_a_reference(customer, first, second):
    customer.check_out(first)


def earlier_buyer(customer, first, second):
    customer.buy(first, 0)


def payer_for_two_teams(customer, first, second):
    customer.check_out(first)
    customer.check_out(second)


def lifetime_buyer(customer, first, second):
    customer.buy_for_life(first, 0)


def refunded_lifetime_buyer(customer, first, second):
    customer.buy_for_life(first, 1)
    customer.refund_for_life(first, 0)


def buyer_without_a_user(customer, first, second):
    customer.buy_for_life(None, 0)
    customer.check_out(None)


def bounced_subscriber(customer, first, second):
    customer.subscribe_by_debit(first, 0)
    customer.hear_from_the_bank(first, 1)


def charged_back_subscriber(customer, first, second):
    customer.check_out(first, 3)
    customer.charge_back(first, 2)


def subscriber_in_arrears(customer, first, second):
    customer.check_out(first, 3)
    customer.be_billed(first, 1)


def subscriber_whose_key_has_moved(customer, first, second):
    customer.check_out(first, 3)
    customer.move_lookup_key(first, 0)
