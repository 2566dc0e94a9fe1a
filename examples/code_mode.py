"""Code mode: a model writes one script that calls several tools, and only the script's answer comes back.

    python examples/code_mode.py

It runs offline, with a scripted model. To use a real one, replace `scripted_model` with a function that sends the
messages to your provider and returns the text of the reply.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from sandpool import Limits, Pool, RejectedError, ToolError

Message = dict[str, str]  # a role (system, user or assistant) and its content
Model = Callable[[list[Message]], str]

LANGUAGE = "javascript"
FENCED = re.compile(r"^```[^\n]*\n(.*?)^```", re.DOTALL | re.MULTILINE)


@dataclass
class Order:
    customer: str
    sku: str
    count: int


ORDERS = [Order("Ada", "tea", 4), Order("Bo", "kettle", 1), Order("Ada", "mug", 2), Order("Cy", "tea", 1)]
CENTS = {"tea": 650, "mug": 900, "kettle": 3900}


def orders() -> list[Order]:
    """Every open order, as {customer, sku, count}."""
    return ORDERS


async def price(sku: str) -> int:
    """The price of one item, in cents."""
    if sku not in CENTS:
        raise ToolError(f"there is no sku {sku!r}")  # only a ToolError's message reaches the script
    return CENTS[sku]


def solve(pool: Pool, model: Model, question: str, tries: int = 4) -> object:
    """Runs the model's script, and shows it each failure, until a script gives a value."""
    rules = "Reply with one script in a code fence. Its last expression must be the answer."
    messages = [
        {"role": "system", "content": f"{rules}\n\n{pool.describe(LANGUAGE)}"},
        {"role": "user", "content": question},
    ]
    for _ in range(tries):
        reply = model(messages)
        code = fenced[1] if (fenced := FENCED.search(reply)) else reply
        try:
            result = pool.run(LANGUAGE, code)
        except RejectedError as error:  # the script is too long, say
            trouble = str(error)
        else:
            if result.status == "success" and result.has_value:
                return result.value
            # Rows hold the failure and the output so far, within a budget that suits a prompt.
            trouble = result.rows()
        print(f"The script gave no answer:\n{trouble}")
        messages.append({"role": "assistant", "content": reply})
        messages.append({"role": "user", "content": f"That gave no answer. {rules}\n\n{trouble}"})
    raise RuntimeError(f"the model gave no working script in {tries} tries")


def scripted_model(messages: list[Message]) -> str:
    """Stands in for a model. It gets a field's name wrong, until it is shown the error."""
    field = "sku" if "there is no sku" in messages[-1]["content"] else "customer"
    return f"""```javascript
const orders = await tools.orders();
const prices = await Promise.all(orders.map((order) => tools.price(order.{field})));
const totals = {{}};
orders.forEach(({{ customer, count }}, i) => (totals[customer] = (totals[customer] ?? 0) + count * prices[i]));
const [customer, cents] = Object.entries(totals).sort((a, b) => b[1] - a[1])[0];
({{ customer, cents }})
```"""


if __name__ == "__main__":
    with Pool([LANGUAGE], tools={"orders": orders, "price": price}, limits=Limits(max_tool_calls=100)) as pool:
        print("Answer:", solve(pool, scripted_model, "Whose open orders are worth the most, and how much?"))
