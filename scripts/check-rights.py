#!/usr/bin/env python3
"""Fails if the chart grants a shim a right that it never used. Needs kubectl, and no cluster.

    scripts/check-rights.py AUDIT_LOG...

Give it the API server's logs of a whole run of the shim:: tests, which run under the roles in examples/.
"""

import json
import subprocess
import sys
from itertools import product
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def objects(path):
    as_json_lines = ["--local", "--type=merge", "--patch={}", '--output=jsonpath={@}{"\\n"}']
    text = subprocess.check_output(["kubectl", "patch", "--filename", path, *as_json_lines], text=True)
    return [json.loads(line) for line in text.splitlines()]


def granted(manifest):
    """Yields (user, verb, group, resource, namespace, name), where None means any."""
    account = next(it["metadata"] for it in manifest if it["kind"] == "ServiceAccount")
    user = f"system:serviceaccount:{account['namespace']}:{account['name']}"
    for role in manifest:
        namespace = role["metadata"].get("namespace")
        for rule in role.get("rules", []):
            names = rule.get("resourceNames", [None])
            yield from product([user], rule["verbs"], rule["apiGroups"], rule["resources"], [namespace], names)


def used(log):
    """Yields each right that would have allowed a request in the log."""
    with open(log) as lines:
        # The API server may be in the middle of the last line.
        for event in (json.loads(line) for line in lines if line.endswith("\n")):
            target = event.get("objectRef")
            if target and event.get("annotations", {}).get("authorization.k8s.io/decision") == "allow":
                resource = "/".join(target[part] for part in ("resource", "subresource") if part in target)
                request = event["user"]["username"], event["verb"], target.get("apiGroup", ""), resource
                for scope in product([None, target.get("namespace")], [None, target.get("name")]):
                    yield request + scope


def describe(user, verb, group, resource, namespace, name):
    parts = [verb, resource, group and f"of {group}", name and f"named {name}", namespace and f"in {namespace}"]
    return f"{user} never used: {' '.join(filter(None, parts))}"


def main(logs):
    rights = {right for path in ("rbac.yaml", "kubermatic/rbac.yaml") for right in granted(objects(EXAMPLES / path))}
    unused = rights.difference(*map(used, logs))
    if unused:
        sys.exit("\n".join(sorted(describe(*right) for right in unused)))
    print(f"The shims used all {len(rights)} rights that the chart grants them.")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
