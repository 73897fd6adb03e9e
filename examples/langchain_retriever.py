"""Sluice as a LangChain retriever. It needs `langchain-core`, and Sluice's Python package.

python langchain_retriever.py "How is the session cookie signed?" pallets/flask
"""

import os
import sys

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from sluice_rag import Client

# Time to index a large repository on the first question, or for professional mode.
DEADLINE_MS = 120_000

sluice = Client(os.environ.get("SLUICE_URL"))


class SluiceRetriever(BaseRetriever):
    repos: list[str]
    k: int = 4

    def _get_relevant_documents(self, query: str, *, run_manager: CallbackManagerForRetrieverRun) -> list[Document]:
        reply = sluice.retrieve(query=query, repos=self.repos, top_n=self.k, deadline_ms=DEADLINE_MS)
        return [
            Document(context["context"], metadata={name: value for name, value in context.items() if name != "context"})
            for context in reply["contexts"]
        ]


if __name__ == "__main__":
    for document in SluiceRetriever(repos=sys.argv[2:]).invoke(sys.argv[1]):
        print(document.metadata["url"] or document.metadata["path"], document.page_content, sep="\n", end="\n\n")
