"""Fetches a URL twice with urllib3, and prints each status and how many retries it took."""

import json
import sys

import urllib3


def fetch(url: str) -> dict[str, int]:
    response = urllib3.request("GET", url, retries=urllib3.Retry(total=1))
    assert response.retries is not None
    return {"status": response.status, "retries": len(response.retries.history)}


print(json.dumps([fetch(sys.argv[1]) for _ in range(2)]))
