"""`check`: whether a config will work, and what it will miss and cost."""
