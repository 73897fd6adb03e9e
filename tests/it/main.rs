//! The service as its callers meet it, against fakes of everything outside. One binary, so that it links once.

mod access;
mod analyze;
mod analyze_command;
mod analyze_cost;
mod analyze_findings;
mod analyze_gate;
mod analyze_hidden;
mod analyze_skill;
mod answer;
mod audit;
mod batches;
mod changes;
mod company;
mod compare;
mod concurrency;
#[cfg(unix)]
mod damage;
mod diff;
mod dify;
#[cfg(unix)]
mod disk;
#[cfg(unix)]
mod edits;
mod enterprise;
mod exact;
mod fake;
mod faults;
#[cfg(unix)]
mod fleet;
#[cfg(unix)]
mod folders;
mod grep;
mod harness;
mod history;
mod imports;
mod live;
mod mcp;
mod meaning;
mod models;
mod navigation;
mod open_questions;
mod openapi;
mod overheard;
mod overload;
mod permissions;
mod pins;
mod playground;
mod professional;
mod projects;
mod providers;
mod pull_request;
mod ranking;
mod reading;
mod refusals;
mod reload;
mod reports;
mod reranker;
mod retrieve;
mod roles;
mod score;
mod searches;
mod service;
mod settings;
mod several_repos;
mod shared_service;
mod shares;
mod snapshots;
mod steering;
mod terminal;
mod text;
mod threads;
mod unsearched;
mod watching;
mod ways_in;
mod web;
