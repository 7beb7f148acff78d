"""The daemon on several machines: Faust hands out the shards, and each is the fold and ledger of one machine."""
