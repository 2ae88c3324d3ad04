"""A shop's support agent: its tools, what customers ask of it, and the loop that runs it."""

import json
import random
from collections import Counter
from contextlib import closing

from workloads import Body, post, user

CHAT = "/v1/chat/completions"
SYSTEM = "You are the support agent of an online shop. Use the tools, then tell the customer."
MAX_STEPS = 3  # For one question.

FIELDS: dict[str, Body] = {
    "email": {"type": "string", "description": "The customer's email address"},
    "order_id": {"type": "string", "description": "The order's number"},
    "tracking_number": {"type": "string"},
    "product": {"type": "string", "description": "The product's name"},
    "quantity": {"type": "integer", "minimum": 1},
    "amount": {"type": "number", "description": "In euros"},
    "reason": {"type": "string", "enum": ["damaged", "late", "unwanted"]},
    "street": {"type": "string"},
    "city": {"type": "string"},
    "subject": {"type": "string"},
    "lines": {"type": "array", "items": {"type": "string"}},
    "urgent": {"type": "boolean"},
}
PRODUCTS = ["desk lamp", "rain jacket", "coffee grinder", "yoga mat", "garden hose", "wool blanket"]
CITIES = ["Lisbon", "Hamburg", "Lyon", "Turin", "Ghent", "Malaga"]
STREETS = ["Mill Lane", "Harbour Road", "Station Street", "Park Avenue"]
NAMES = ["maria", "jonas", "amelie", "pedro", "ingrid", "marco"]


def tool(name: str, description: str, fields: Body) -> Body:
    parameters = {"type": "object", "properties": fields, "required": list(fields)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    tool(name, description, {key: FIELDS[key] for key in keys.split()})
    for name, description, keys in [
        ("find_customer", "Looks up a customer's account", "email"),
        ("get_order", "Gives an order's contents and status", "order_id"),
        ("track_parcel", "Tells where a parcel is", "tracking_number"),
        ("check_stock", "Tells how many of a product a city's store has", "product city"),
        ("place_order", "Orders a product for a customer", "email product quantity"),
        ("refund_order", "Pays back some of an order", "order_id amount reason"),
        ("change_address", "Sends an order to another address", "order_id street city"),
        ("open_ticket", "Hands a problem to a person", "email subject urgent"),
    ]
]


def new_tools(chance: random.Random, count: int) -> list[Body]:
    """Tools that share no name and no schema with any earlier ones."""

    def renamed(name: str) -> str:
        return f"{name}_{chance.randrange(10**6)}"

    tools = []
    for function in (each["function"] for each in chance.choices(TOOLS, k=count)):
        fields = {renamed(key): FIELDS[key] for key in chance.sample(list(FIELDS), 2)}
        tools.append(tool(renamed(function["name"]), function["description"], fields))
    return tools


def new_questions(chance: random.Random) -> list[str]:
    """What one customer asks, in turn."""
    order = f"ORD-{chance.randrange(10000, 99999)}"
    email = f"{chance.choice(NAMES)}{chance.randrange(99)}@example.com"
    product, city = chance.choice(PRODUCTS), chance.choice(CITIES)
    street = f"{chance.randrange(1, 99)} {chance.choice(STREETS)}"
    return [
        f"What is the status of my order {order}?",
        *chance.sample(
            [
                f"I have moved. Please send order {order} to {street} in {city}.",
                f"Is the {product} in stock in {city}?",
                f"Order {order} is late. Please refund {chance.randrange(5, 60)} euros.",
                f"Please order {chance.randrange(2, 6)} of the {product} for {email}.",
            ],
            3,
        ),
    ]


def run_tool(function: Body) -> str:
    """The same call always has the same result."""
    arguments = json.loads(function["arguments"])
    chance = random.Random(json.dumps(arguments, sort_keys=True))
    number = chance.randrange(10000, 99999)
    results: dict[str, Body] = {
        "get_order": {
            "status": "shipped",
            "items": chance.sample(PRODUCTS, 2),
            "total": number / 100,
            "tracking_number": f"PX{number}",
        },
        "track_parcel": {"location": chance.choice(CITIES), "days_left": number % 5},
        "check_stock": {"in_stock": number % 40, "price": number % 90},
    }
    return json.dumps(arguments | results.get(function["name"], {"ok": True, "reference": number}))


def call(port: int, path: str, body: Body) -> Body:
    with closing(post(port, path, body)) as connection:
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(response.read().decode())
        reply: Body = json.load(response)
        return reply


def count_work(reply: Body) -> Counter[str]:
    usage = reply["usage"]
    if "timings" in reply:  # llama-server's.
        accepted, drafted = (reply["timings"].get(k, 0) for k in ("draft_n_accepted", "draft_n"))
    else:
        accepted = usage["completion_tokens_details"]["accepted_prediction_tokens"]
        drafted = accepted + usage["completion_tokens_details"]["rejected_prediction_tokens"]
    return Counter(
        requests=1,
        calls=len(reply["choices"][0]["message"].get("tool_calls") or []),
        prefilled=usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"],
        written=usage["completion_tokens"],
        drafted=drafted,
        accepted=accepted,
    )


def serve_customer(port: int, questions: list[str]) -> Counter[str]:
    """Greedy, so that every server has about the same conversation."""
    messages: list[Body] = [{"role": "system", "content": SYSTEM}]
    body = {"messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 128}
    work: Counter[str] = Counter()
    for question in questions:
        messages += user(question)
        for _ in range(MAX_STEPS):
            reply = call(port, CHAT, body)
            work += count_work(reply)
            choice = reply["choices"][0]
            if choice["finish_reason"] != "tool_calls":
                messages.append({"role": "assistant", "content": choice["message"]["content"]})
                break
            messages.append(choice["message"])
            for each in choice["message"]["tool_calls"]:
                result = run_tool(each["function"])
                messages.append({"role": "tool", "tool_call_id": each["id"], "content": result})
    return work
