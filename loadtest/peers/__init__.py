"""Workers to compare with. Each runs as `python -m loadtest.peers.NAME BROKERS TOPIC THREADS MODEL`.

Their class heads are untrained, which costs the same time as trained ones.
"""

ENCODER = "distilbert/distilbert-base-uncased"
# They read one window of a post, where Tidegate reads it all.
MAX_TOKENS = 64
