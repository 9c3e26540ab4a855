//! Metrics, logs, and the HTTP endpoints that serve metrics and probes.

mod encoding;
mod families;
mod http;
mod logs;
mod member;
mod metrics;
#[cfg(test)]
mod tests;

pub use http::{Load, serve};
pub use logs::{LogFormat, init_logs};
pub use member::{MemberGauges, MemberMetrics};
pub use metrics::{FleetSeries, Metrics, Unready};
