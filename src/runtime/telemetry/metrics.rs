//! Every Prometheus metric. Labels come from small fixed sets.

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

use crate::runtime::Usage;

const GATES: [&str; 7] = ["inbound", "build", "github_search", "github", "llm", "http", "cpu"];
const SECONDS: [f64; 15] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0];

/// Clones report to the same registry.
#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub queue_depth: IntGaugeVec,
    pub in_flight: IntGaugeVec,
    pub queue_wait: HistogramVec,
    pub shed: IntCounterVec,
    pub open_connections: IntGauge,
    pub request_duration: HistogramVec,
    pub upstream_duration: HistogramVec,
    pub upstream_retries: IntCounterVec,
    pub github_quota_remaining: IntGaugeVec,
    pub cache_requests: IntCounterVec,
    pub disk_full: IntCounter,
    pub embedded: IntCounter,
    pub embed_backlog: IntGauge,
    pub llm_tokens: IntCounterVec,
    pub outcomes: IntCounterVec,
    key_usage: IntCounterVec,
    pub watched_repos: IntGaugeVec,
    pub watch_behind: IntGaugeVec,
    pub unsent: IntCounterVec,
    pub reload_failed: IntGauge,
    pub fleet_degraded: IntGauge,
    pub fleet_replicas: IntGauge,
    pub fleet_errors: IntCounter,
}

impl Metrics {
    #[expect(clippy::new_without_default, reason = "a second registry should be made on purpose")]
    pub fn new() -> Self {
        let registry = Registry::new();
        let gauge = |name, help| register(&registry, IntGauge::new(name, help));
        let gauges = |name, help, labels| register(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let counter = |name, help| register(&registry, IntCounter::new(name, help));
        let counters = |name, help, labels| register(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let timings = |name, help, labels| {
            register(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), labels))
        };
        #[cfg(target_os = "linux")]
        let _ = registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()));

        let metrics = Self {
            queue_depth: gauges("sluice_queue_depth", "Work waiting at a gate", &["gate"]),
            in_flight: gauges("sluice_in_flight", "Work admitted by a gate", &["gate"]),
            queue_wait: timings("sluice_queue_wait_seconds", "Time admitted work waited at a gate", &["gate"]),
            shed: counters("sluice_shed_total", "Work refused by a gate", &["gate", "reason"]),
            open_connections: gauge("sluice_open_connections", "Callers' open connections"),
            request_duration: timings("sluice_request_duration_seconds", "Time to start a reply", &["route", "status"]),
            upstream_duration: timings(
                "sluice_upstream_duration_seconds",
                "Time until an outside service began to answer one attempt",
                &["service", "status"],
            ),
            upstream_retries: counters("sluice_upstream_retries_total", "Attempts after the first", &["service"]),
            github_quota_remaining: gauges(
                "sluice_github_quota_remaining",
                "Calls left to the service's own GitHub identity",
                &["resource"],
            ),
            cache_requests: counters("sluice_cache_requests_total", "Cache look-ups", &["cache", "result"]),
            disk_full: counter("sluice_disk_full_total", "Builds that found the disk of `cache.dir` full"),
            embedded: counter("sluice_embedded_chunks_total", "Chunks that were given a vector"),
            embed_backlog: gauge("sluice_embed_backlog", "Snapshots that are not yet embedded whole"),
            llm_tokens: counters("sluice_llm_tokens_total", "Tokens sent to and written by the model", &["direction"]),
            outcomes: counters("sluice_outcomes_total", "How jobs ended", &["job", "outcome", "reason"]),
            key_usage: counters("sluice_key_usage_total", "What each API key has used", &["key", "resource"]),
            watched_repos: gauges("sluice_watched_repos", "Watched repositories", &["state"]),
            watch_behind: gauges(
                "sluice_watch_behind_seconds",
                "The longest that a watched repository has gone without a poll, or without its newest commit",
                &["step"],
            ),
            unsent: counters("sluice_unsent_total", "Audit lines and spans that did not reach their place", &["kind"]),
            reload_failed: gauge("sluice_reload_failed", "1 if the last reading of the settings was refused"),
            fleet_degraded: gauge(
                "sluice_fleet_degraded",
                "1 while Redis is configured but does not answer, or is far away",
            ),
            fleet_replicas: gauge("sluice_fleet_replicas", "Replicas last seen in Redis, this one included"),
            fleet_errors: counter("sluice_fleet_errors_total", "Redis commands that failed or timed out"),
            registry: registry.clone(),
        };
        for gate in GATES {
            metrics.queue_depth.with_label_values(&[gate]);
            metrics.in_flight.with_label_values(&[gate]);
        }
        for kind in ["audit", "span"] {
            metrics.unsent.with_label_values(&[kind]);
        }
        for direction in ["input", "output"] {
            metrics.llm_tokens.with_label_values(&[direction]);
        }
        metrics
    }

    /// With no requests and no usage, it starts the key's series.
    pub fn count_usage(&self, key: &str, requests: u64, usage: Usage) {
        let used = [
            ("requests", requests),
            ("github_calls", usage.github_calls),
            ("llm_calls", usage.llm_calls),
            ("llm_tokens", usage.llm_input_tokens + usage.llm_output_tokens),
        ];
        for (resource, amount) in used {
            self.key_usage.with_label_values(&[key, resource]).inc_by(amount);
        }
    }

    /// In Prometheus's text format.
    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).expect("gathered metrics are well formed")
    }
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, made: prometheus::Result<C>) -> C {
    let collector = made.expect("the metric's name is valid");
    registry.register(Box::new(collector.clone())).expect("the metric's name is unique");
    collector
}
