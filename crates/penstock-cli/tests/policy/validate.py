"""Prints whether each policy fits the schema: validate.py SCHEMA POLICY..."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator

schema = json.loads(Path(sys.argv[1]).read_bytes())
Draft7Validator.check_schema(schema)
for name in sys.argv[2:]:
    policy = tomllib.loads(Path(name).read_text(encoding="utf-8"))
    print("valid" if Draft7Validator(schema).is_valid(policy) else "invalid")
