"""What the shop's customers ask and what its agents do about it."""

from otelmetrics.demo.chat import Chat


def track_order(chat: Chat) -> None:
    order = _order(chat)
    with chat.turn(f"Where is order {order}?"):
        _route(chat, "orders")
        with chat.agent("orders"):
            if chat.random.random() < 0.15:
                chat.use("find_order", {"order": order}, TimeoutError("the order service timed out"))
            chat.use("find_order", {"order": order}, {"status": "shipped", "parcel": f"P{order}"})
            chat.use("track_parcel", {"parcel": f"P{order}"}, {"arrives": "Thursday"})
            chat.say(f"Order {order} has shipped and arrives on Thursday.")
    if chat.random.random() < 0.3:
        with chat.turn("Can it go to a pickup point instead?"), chat.agent("orders"):
            chat.use("redirect_parcel", {"parcel": f"P{order}", "to": "pickup point"}, {"redirected": True})
            chat.say("Done. It will wait at your nearest pickup point from Thursday.")


def refund(chat: Chat) -> None:
    order, amount = _order(chat), chat.random.randint(12, 140)
    with chat.turn(f"Order {order} arrived broken. I would like a refund."):
        _route(chat, "billing")
        with chat.agent("billing"):
            chat.use("find_order", {"order": order}, {"status": "delivered", "total": amount})
            chat.use("refund_payment", {"order": order, "amount": amount}, {"refunded": amount})
            chat.say(f"I have refunded ${amount} to your card.")


def ask_policy(chat: Chat) -> None:
    with chat.turn("How long do I have to return something?"):
        _route(chat, "help")
        with chat.agent("help"):
            chat.use(
                "search_help", {"query": "return period"}, {"article": "Returns are free for 30 days."}, tokens=600
            )
            chat.say("You have 30 days, and returns are free.")


def retry_storm(chat: Chat) -> None:
    order = _order(chat)
    with chat.turn(f"I was charged twice for order {order}. Please refund one."):
        _route(chat, "billing")
        with chat.agent("billing"):
            chat.use("find_order", {"order": order}, {"status": "delivered", "total": 64, "charges": 2})
            for _ in range(7):
                chat.use("refund_payment", {"order": order, "amount": 64}, ConnectionError("the gateway answered 503"))
            chat.say("Sorry, I could not make the refund. Please try again later.")


def handoff_loop(chat: Chat) -> None:
    with chat.turn("Your courier lost my parcel, but I was still charged for shipping."):
        _route(chat, "orders")
        for _ in range(5):
            with chat.agent("orders"):
                chat.say("This is about a charge, so I am passing it to billing.")
            with chat.agent("billing"):
                chat.say("This is about a parcel, so I am passing it to orders.")
        with chat.agent("triage"):
            chat.say("Sorry, we could not work out who handles this. Please write to us.")


def costly(chat: Chat) -> None:
    with chat.turn("Does the warranty cover water damage?"):
        _route(chat, "help")
        with chat.agent("help", "gpt-4o"):
            for volume in range(1, 5):
                chat.use("read_manual", {"volume": volume}, {"volume": volume, "pages": 60}, tokens=28_000)
            chat.say("No. The warranty covers faults in manufacture, but not water damage.")


def _route(chat: Chat, to: str) -> None:
    with chat.agent("triage"):
        chat.say(f"I am passing this to {to}.")


def _order(chat: Chat) -> int:
    return chat.random.randint(10_000, 99_999)


HEALTHY = (track_order, refund, ask_policy)
TROUBLED = (costly, handoff_loop, retry_storm)
