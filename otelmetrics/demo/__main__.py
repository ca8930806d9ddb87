"""Sends the demo's traffic to a server that is already running."""

from argparse import ArgumentParser

from otelmetrics.demo.app import send_traffic
from otelmetrics.model.errors import UserError

if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m otelmetrics.demo", description=__doc__)
    parser.add_argument("endpoint", help="an OTLP/HTTP address, such as http://127.0.0.1:4318")
    try:
        print(f"Sent {len(send_traffic(parser.parse_args().endpoint))} sessions")
    except UserError as error:
        parser.exit(2, f"{error}\n")
