//! The whole overview, for a program to read.

use serde_json::{Value, json};

use super::{
    overview::{Leader, Overview},
    troubles,
};

pub fn report(overview: &Overview) -> Value {
    let sources = overview.sources.values().map(|source| {
        json!({
            "group": source.key.kind().group,
            "kind": source.key.kind().kind,
            "namespace": source.key.namespace(),
            "name": source.key.name(),
            "generation": source.generation,
            "standing": source.severity(),
            "status": source.status,
        })
    });
    let mut report = json!({
        "members": overview.members.values().collect::<Vec<_>>(),
        "troubles": troubles::gather(overview),
        "sources": sources.collect::<Vec<_>>(),
    });
    if !overview.inventories.is_empty() {
        report["inventories"] = json!(overview.inventories.values().collect::<Vec<_>>());
    }
    if let Leader::Silent { since, .. } = overview.leader {
        report["leaderSilentSince"] = json!(since);
    }
    report
}
