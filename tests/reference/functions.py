"""Write the pickles in tests/fixtures/pickles: run it under each Python, with cloudpickle."""

import sys
from pathlib import Path

import cloudpickle

MAPPINGS = [
    'lambda agent, *args, **kwargs: "even" if int(agent[-1]) % 2 == 0 else "odd"',
    'lambda agent, *args, **kwargs: "shared"',
    'lambda agent, *args, **kwargs: agent.split("-")[0]',
    'lambda agent, *args, **kwargs: f"policy_{agent}"[:8]',
    'lambda agent, *args, **kwargs: {"a": "b"}[agent]',
]

if __name__ == "__main__":
    for number, source in enumerate(MAPPINGS):
        name = "python_{}.{}_{}.pkl".format(*sys.version_info[:2], number)
        Path(sys.argv[1], name).write_bytes(cloudpickle.dumps(eval(source, {})))
