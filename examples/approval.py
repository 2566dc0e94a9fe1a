"""A script that waits for a person: one process suspends it, and another goes on with it, however much later.

    python examples/approval.py start FOLDER      runs the script until its refund needs approval
    python examples/approval.py approve FOLDER    approves the refund, and runs the rest
    python examples/approval.py decline FOLDER    declines it, which the script catches

FOLDER keeps the recording in between. Its effects.log stands for the world: each email and payment is a line there.
"""

import argparse
import sys
from pathlib import Path

import sandpool

SCRIPT = """
await tools.email("We have your request.");
try {
  const receipt = await tools.refund(4400);
  await tools.email(`Your refund is on its way (${receipt}).`);
  return "refunded";
} catch (error) {
  await tools.email(`Sorry: ${error.message}.`);
  return "declined";
}
"""


def tools_for(folder):
    def happen(effect):
        with (folder / "effects.log").open("a") as log:
            print(effect, file=log)

    def email(text):
        happen(f"email: {text}")

    def refund(cents):
        if (approved := sandpool.approval()) is None:
            raise sandpool.Suspend({"question": f"Refund {cents} cents?"})
        happen(f"paid {cents}, approved by {approved.data}")
        return "receipt 1"

    return {"email": email, "refund": refund}


def start(pool, folder):
    folder.mkdir(parents=True, exist_ok=True)
    result = pool.run("javascript", SCRIPT)
    (folder / "waiting").write_bytes(result.recording)
    print(result.status, *(call.payload["question"] for call in result.pending))


def answer(pool, folder, reply):
    # Resuming a recording twice would pay twice. Renaming is atomic, so only one process can take this one.
    try:
        recording = (folder / "waiting").rename(folder / "taken").read_bytes()
    except FileNotFoundError:
        sys.exit("nothing is waiting for an answer")
    [call] = pool.replay(recording).pending  # A replay calls no tool.
    print(pool.resume(recording, {call.id: reply}).check().value)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["start", "approve", "decline"])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    with sandpool.Pool(["javascript"], tools=tools_for(options.folder)) as pool:
        if options.step == "start":
            start(pool, options.folder)
        elif options.step == "approve":
            answer(pool, options.folder, sandpool.Approve("the operator"))
        else:
            answer(pool, options.folder, sandpool.ToolError("the refund was declined"))


if __name__ == "__main__":
    main()
