//! Typed clients of the optional outside services: the model, embeddings, web search and the reranker.

pub mod embed;
mod limits;
pub mod llm;
pub mod rerank;
pub mod web;
