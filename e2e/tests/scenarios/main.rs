//! Every end-to-end scenario, one module per feature.
//!
//! They are one binary so that they share API servers.

mod chaos;
mod cli;
mod cli_kubefed;
mod cli_kubefed_ignored;
mod cli_preview;
mod core_cleanup;
mod core_daemon;
mod core_failures;
mod core_harness;
mod core_propagation;
mod core_status;
mod definitions;
mod definitions_changes;
mod definitions_graph;
mod deploy_chart;
mod deploy_gitops;
mod deploy_install;
mod deploy_member;
mod deploy_monitoring;
mod deploy_support;
mod fleet_namespaces;
mod fleet_order;
mod fleet_replicas;
mod fleet_rollout;
mod fleet_samples;
mod leader;
mod ownership_drift;
mod ownership_handover;
mod recovery_backoff;
mod recovery_outage;
mod recovery_signals;
mod reload;
mod reload_credentials;
mod safety_deletions;
mod safety_gateway;
mod safety_host;
mod safety_members;
mod safety_records;
mod safety_rendering;
mod safety_rules;
mod safety_tenancy;
mod templates;
mod templates_kinds;
