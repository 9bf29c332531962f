"""The harness's operator, who sends a few controls into the teeth of each fault."""

import json

from tests.faults.traffic import STREAMS


class Operator:
    def __init__(self, deployment, rng):
        self.deployment, self.rng, self.sent = deployment, rng, 0

    def act(self, traffic):
        turn, one = self.sent, {"streams": [self.rng.choice(STREAMS)]}
        repertoire = [
            {"action": "snapshot", "name": f"s{turn // 10}"},
            {"action": "pause", **one},
            {"action": "resume"},
            {"action": "promote", **one},
            {"action": "rollback", "name": f"s{turn // 10}"},
            {"action": "rename", "old": "class 2", "new": f"name {turn}", **one},
            {"action": "features", "ignore": ["features[3]", "shop"], **one},
            {"action": "forget", "ids": _unlabelled(traffic)},
            {"action": "rollback", "name": f"s{turn // 10}", **one},
            {"action": "delete", "name": f"s{turn // 10 - 1}"},
        ]
        self.deployment.send_raw("control", [json.dumps(repertoire[turn % 10])], partition=0)
        self.sent += 1


def _unlabelled(traffic):
    """Some recent events that no label will come for."""
    recent = range(max(traffic.predicted - 2000, 0), traffic.predicted, 97)
    return ["none", *(str(n) for n in recent if not traffic.copies[n])]
