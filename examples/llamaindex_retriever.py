"""Sluice as a LlamaIndex retriever. It needs `llama-index-core`, and Sluice's Python package.

python llamaindex_retriever.py "How is the session cookie signed?" pallets/flask
"""

import os
import sys

from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

from sluice_rag import Client
from sluice_rag.api import Context

# Time to index a large repository on the first question, or for professional mode.
DEADLINE_MS = 120_000
# LlamaIndex shows a node's metadata to the model, so it holds only what a citation needs.
CITED = ("url", "title", "repo", "path", "start_line", "end_line")

sluice = Client(os.environ.get("SLUICE_URL"))


class SluiceRetriever(BaseRetriever):
    def __init__(self, repos: list[str], top_k: int = 4) -> None:
        super().__init__()
        self.repos, self.top_k = repos, top_k

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        query = query_bundle.query_str
        reply = sluice.retrieve(query=query, repos=self.repos, top_n=self.top_k, deadline_ms=DEADLINE_MS)
        return [node(context) for context in reply["contexts"]]


def node(context: Context) -> NodeWithScore:
    metadata = {name: value for name, value in context.items() if name in CITED and value}
    return NodeWithScore(node=TextNode(text=context["context"], metadata=metadata), score=context["score"])


if __name__ == "__main__":
    for hit in SluiceRetriever(repos=sys.argv[2:]).retrieve(sys.argv[1]):
        print(hit.metadata.get("url") or hit.metadata["path"], hit.text, sep="\n", end="\n\n")
