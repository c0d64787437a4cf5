"""FastAPI around a DistilBERT `pipeline`, as its manuals teach."""

import sys
from typing import Any

import uvicorn
from fastapi import FastAPI
from transformers import pipeline

from loadtest.peers import MAX_TOKENS
from tidegate.web.api import ModerateRequest

if __name__ == "__main__":
    app = FastAPI()
    classify = pipeline(
        "text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", device="cpu"
    )

    @app.post("/v1/moderate")
    def moderate(request: ModerateRequest) -> Any:
        return {
            "results": classify([post.text or "" for post in request.posts], truncation=True, max_length=MAX_TOKENS)
        }

    uvicorn.run(app, port=int(sys.argv[1]), access_log=False)
