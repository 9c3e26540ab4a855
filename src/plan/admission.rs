//! Keeps one cluster from being managed under two names, whose workers would delete each other's copies.

use std::collections::HashMap;

use crate::protocol::Admission;

/// One registered member's claim to a cluster.
#[derive(Debug, Clone, Copy)]
pub struct ClusterClaim<'a> {
    pub name: &'a str,
    /// The UID that its worker found; empty if none yet.
    pub found: &'a str,
    /// The UID for which it was last admitted, in this process or an earlier one; empty if none.
    pub held: &'a str,
    /// Its worker has only just started, and has not reported.
    pub awaited: bool,
}

/// Answers each claim. They come in the order of the config file, which settles ties.
pub fn admit(claims: &[ClusterClaim<'_>]) -> Vec<Admission> {
    let mut holders: HashMap<&str, &str> = HashMap::new();
    for claim in claims.iter().filter(|claim| claim.found.is_empty() || claim.found == claim.held) {
        holders.entry(claim.held).or_insert(claim.name);
    }
    let mut earlier_awaited = false;
    let answer = |claim: &'_ ClusterClaim<'_>, holder: &str| match holder == claim.name {
        true => Admission::Granted { uid: claim.found.into() },
        false => Admission::Duplicate { uid: claim.found.into(), other: holder.into() },
    };
    let mut answers = Vec::with_capacity(claims.len());
    for claim in claims {
        earlier_awaited |= claim.awaited && claim.held.is_empty();
        answers.push(if claim.found.is_empty() || (earlier_awaited && !holders.contains_key(claim.found)) {
            Admission::Pending
        } else {
            answer(claim, holders.entry(claim.found).or_insert(claim.name))
        });
    }
    answers
}
