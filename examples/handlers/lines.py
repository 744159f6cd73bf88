# One process for all messages. Each line on stdin gets one line with its ref on descriptor 3; stdout stays a log.
import json
import sys

answers = open(3, "w")

for line in sys.stdin.buffer:
    message = json.loads(line)
    try:
        order = message["data"]
        if order.get("prices"):
            answer = {"result": {"total": sum(order["prices"])}}
        else:
            answer = {"discard": "the order has no prices"}
    except Exception as error:
        answer = {"error": str(error)}
    print(json.dumps({"ref": message["ref"], **answer}), file=answers, flush=True)
