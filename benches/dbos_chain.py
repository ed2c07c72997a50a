"""Prints the median milliseconds of a step in a DBOS chain. `baselines.py` runs this with the Python that has DBOS."""

import os
import sys

from dbos import DBOS

from benches.measure import medians_ms


def main(url: str, steps: int) -> None:
    DBOS(config={"name": "bench", "system_database_url": url, "run_admin_server": False, "log_level": "ERROR"})
    step = DBOS.step(name="look")(lambda: os.cpu_count())
    chain = DBOS.workflow(name="chain")(lambda _: [step() for _ in range(steps)])
    DBOS.launch()
    print(medians_ms([chain], 5)[0] / steps)
    DBOS.destroy()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
